"""One GCN layer on five nodes: from the matrix formula, and from the zoo."""

import jax
import jraph
import numpy as np
from matplotlib.figure import Figure

from zoo.linen import GCNConv

# A triangle (0, 1, 2) with a tail (2, 3, 4). An undirected edge is stored once each way.
a, b = np.array([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)]).T
senders, receivers = np.append(a, b), np.append(b, a)
H = np.array([[1, 0], [1, 1], [0, 1], [0, 0], [2, 0]], np.float32)
W = np.array([[1, -1, 0], [0, 1, 2]], np.float32)

# By hand: Â = D̃^-½ (A + I) D̃^-½, then ReLU(Â H W).
looped = np.eye(5)
looped[receivers, senders] = 1
degree = looped.sum(1)
A_hat = looped / np.sqrt(np.outer(degree, degree))
by_hand = np.maximum(A_hat @ H @ W, 0)

# From the zoo, which never builds the matrix.
graph = jraph.GraphsTuple(H, None, receivers, senders, None, np.array([5]), np.array([10]))
variables = {"params": {"project": {"kernel": W}}}
from_zoo = jax.nn.relu(GCNConv(3, use_bias=False).apply(variables, graph).nodes)

print("Largest difference:", np.abs(by_hand - from_zoo).max())
print("Rows of Â sum to:", A_hat.sum(1).round(2))  # not to 1, so this is not a mean

figure = Figure((12, 2.9), layout="constrained")
drawing, *panels = figure.subplots(1, 6, width_ratios=[4.5, 5, 2, 3, 3, 3])
places = np.array([(0, 0), (0, 2), (1, 1), (2, 1), (3, 1)])
drawing.plot(*places[np.stack([a, b])].transpose(2, 0, 1), color="0.5")
for node, place in enumerate(places):
    drawing.text(*place, node, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "w"})
drawing.set(title="the graph", xlim=(-0.5, 3.5), ylim=(3, -1))
drawing.set_axis_off()
matrices = {"Â": A_hat, "H": H, "W": W, "ReLU(Â H W)": by_hand, "the zoo's": from_zoo}
for axes, (title, matrix) in zip(panels, matrices.items(), strict=True):
    axes.imshow(matrix, cmap="RdBu", vmin=-3, vmax=3)
    axes.set(title=title, xticks=[], yticks=[])
    for (row, column), value in np.ndenumerate(matrix):
        axes.text(column, row, f"{round(float(value), 2):g}", ha="center", va="center")
figure.savefig("gcn_layer.png")
