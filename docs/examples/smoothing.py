"""What happens to features when Â is applied again and again."""

import jraph
import numpy as np
from matplotlib.figure import Figure

from zoo import ops, smoothing

# Four nodes that all know each other, with a tail of three. Their degrees run from 1 to 4.
a, b = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (5, 6)]).T
H = np.array([[3, 0], [0, 1], [2, 2], [0, 3], [1, 0], [0, 2], [3, 3]], np.float32)
graph = jraph.GraphsTuple(H, None, np.append(a, b), np.append(b, a), None, [7], [18])

steps = [H]
for _ in range(40):
    steps.append(ops.propagate(graph, steps[-1]))
history = np.array(steps)  # step, node, feature
measures = [smoothing.measure(graph, h) for h in steps]

# The rows do not become equal. Each tends to one shared vector times √(degree + 1).
root = np.sqrt(np.bincount(graph.receivers) + 1)
limit = np.outer(root, root @ H) / (root @ root)
print("Distance from the limit:", np.abs(history[-1] - limit).max())
print("After 40 steps:", measures[-1])

figure = Figure((12, 3.4), layout="constrained")
raw, scaled, summary = figure.subplots(1, 3)
raw.plot(history[..., 0])
raw.set_title("a feature of each node")
scaled.plot(history[..., 0] / root)
scaled.set_title("the same, over √(degree + 1)")
for name in ("spread", "energy", "mad"):
    summary.semilogy([each[name] for each in measures], label=name)
summary.set_title("energy and MAD vanish; spread does not")
summary.legend()
figure.supxlabel("applications of Â")
figure.savefig("smoothing.png")
