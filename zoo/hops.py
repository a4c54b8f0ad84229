"""How the rows of a sampled graph lie. It is that graph's `globals`."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Hops:
    """Nodes lie hop by hop from the targets outward, and within a hop type by type.

    So a layer needs only some first rows and some first edges. Each size includes its padding.
    """

    nodes: tuple[tuple[int, ...], ...]  # for each hop, of each type
    edges: tuple[int, ...]  # into each hop but the last
    schema: Any = None  # of the graph that was sampled, if that has types
    receivers: int | None = None  # a stack sets it: only so many first rows get an output

    def within(self, hops: int) -> tuple[int, int]:
        """The number of nodes up to so many hops from the targets, and of edges into them."""
        return sum(map(sum, self.nodes[: hops + 1])), sum(self.edges[: hops + 1])

    def sizes(self, rows: int) -> np.ndarray:
        """`nodes`, counting only so many first rows."""
        ends = np.minimum(np.cumsum(self.nodes), rows)
        return np.diff(ends, prepend=0).reshape(len(self.nodes), -1).astype(np.int32)


def hops_of(graph: GraphsTuple) -> Hops | None:
    found = getattr(graph, "globals", None)
    return found if isinstance(found, Hops) else None
