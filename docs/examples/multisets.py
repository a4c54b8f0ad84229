"""Which multisets of neighbours can a sum, a mean and a maximum tell apart?"""

import numpy as np
from matplotlib.figure import Figure

from zoo import ops

PAIRS = [
    ([1, 1], [2, 2]),  # other values
    ([1, 1, 1, 1], [1, 1]),  # the same proportions, in other numbers
    ([1, 2], [1, 1, 2, 2]),  # likewise
    ([1, 2, 2], [1, 1, 2]),  # the same values, in other proportions
    ([1, 1, 2], [1, 3]),  # the same total
    ([1, 3], [2, 2]),  # the same total and size
]
REDUCTIONS = ("sum", "mean", "max")


def tells_apart(first: list[int], second: list[int], reduction: str, one_hot: bool) -> bool:
    """Each value is a sender; node 0 receives the first multiset, and node 1 the second."""
    values = np.array(first + second)
    receivers = np.repeat([0, 1], [len(first), len(second)])
    edges = ops.Adjacency.build(np.arange(len(values)), receivers, len(values), 2)
    features = np.eye(4)[values] if one_hot else values[:, None]
    return not np.allclose(*ops.aggregate(edges, features, reduction))


tables = {
    title: np.array([[tells_apart(*pair, r, one_hot) for r in REDUCTIONS] for pair in PAIRS])
    for title, one_hot in (("raw values", False), ("one-hot labels", True))
}

figure = Figure((8, 3.2), layout="constrained")
for axes, (title, table) in zip(figure.subplots(1, 2, sharey=True), tables.items(), strict=True):
    print(f"Of {len(PAIRS)} pairs of {title}, {REDUCTIONS} tell apart {table.sum(0)}")
    axes.imshow(table, cmap="RdBu", vmin=-1, vmax=2, aspect="auto")
    axes.set_title(title)
    axes.set_xticks(range(3), REDUCTIONS)
    axes.set_yticks(range(len(PAIRS)), [f"{first} and {second}" for first, second in PAIRS])
    for (row, column), apart in np.ndenumerate(table):
        axes.text(column, row, "apart" if apart else "confused", ha="center", va="center")
figure.savefig("multisets.png")
