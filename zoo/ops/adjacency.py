"""The edges of a graph in the form that the ops take."""

import dataclasses
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from jraph import GraphsTuple

from zoo.hops import hops_of
from zoo.ops.kernels.protocols import Rows
from zoo.ops.primitive import Op, concatenate
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import replicate


class Positions(NamedTuple):
    """Positional encodings, as `ops.positions` gives them."""

    walks: Float[Array, "node steps"] | None
    spectrum: Float[Array, "node count 2"] | None


class Context(NamedTuple):
    """What a layer may need to know beyond the graph. Every layer takes one; all is optional.

    node_mask: False for padding, which then stays out of statistics across nodes.
    edge_weight: scales each edge's message and its share of degrees, means and softmaxes. An
        edge of weight 0 acts as if it were absent.
    degree: each node's in-degree, without self-loops, in the larger graph that this one was
        sampled from. Layers that normalise by degree use it instead of counting edges.
    positions: encodings computed beforehand, which spares a model that work on every call.
    numbers: each node's number in the data that this batch is from. Random draws go by these
        instead of by rows, so they do not depend on how the batch is padded or divided.
    hidden: the outputs of a stack's first layers, computed beforehand; None for any not needed.
        On a sampled graph, the stack then computes the next layer, for the targets alone.
    """

    node_mask: Bool[Array, " node"] | None = None
    edge_weight: Float[Array, " edge"] | None = None
    degree: Float[Array, " node"] | None = None
    positions: Positions | None = None
    numbers: Int[Array, " node"] | None = None
    hidden: tuple[Array | None, ...] | None = None

    @classmethod
    def from_padded_batch(cls, graph: GraphsTuple, **fields: Any) -> Self:
        """Build the context of a batch from `jraph.pad_with_graphs`. It works under `jit`.

        Args:
            graph: A padded batch, whose last graph with nodes is padding whatever its features.
            **fields: The other fields of the context.

        Returns:
            A context whose `node_mask` is False for the padding.
        """
        if jnp.shape(graph.n_node) in ((), (0,), (1,)):
            shape = jnp.shape(graph.n_node)
            raise ValueError(f"graph.n_node has shape {shape}, but padding needs a second graph")
        _, first_node = find_last_graph(graph)
        return cls(jnp.arange(count_nodes(graph)) < first_node, **fields)


class DenseGraphs(NamedTuple):
    """Graphs of one size with a weight for every pair of nodes, as DiffPool makes them.

    `aggregate` takes their sums and means, so `SAGEConv` runs on them, and so do the readouts.
    """

    nodes: Float[Array, "graph*size feature"]
    adjacency: Float[Array, "graph size size"]  # [g, i, j] weighs the edge j → i
    shares: Float[Array, "graph size size"]  # for means; kept, so that all layers have one gradient

    @classmethod
    def build(cls, nodes: Array, adjacency: Array) -> Self:
        """A mean divides by at least 1, or an empty cluster's gradient would be unbounded."""
        return cls(nodes, adjacency, adjacency / jnp.maximum(adjacency.sum(2, keepdims=True), 1))

    @property
    def n_node(self) -> Array:
        return jnp.full(self.adjacency.shape[0], self.adjacency.shape[1])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Adjacency:
    """Edges in their given order, with an index by each end.

    An edge with an end out of range is absent: every op skips it. Under `jit`, XLA builds each
    index once however many layers ask for it, and drops those that nothing reads.
    """

    senders: Int[Array, " edge"]
    receivers: Int[Array, " edge"]
    by_receiver: Rows
    by_sender: Rows
    # The side, if any, whose node e is edge e itself.
    edge_side: Literal["sender", "receiver", None] = dataclasses.field(
        default=None, metadata={"static": True}
    )

    @classmethod
    def build(
        cls, senders: ArrayLike, receivers: ArrayLike, n_senders: int, n_receivers: int
    ) -> Self:
        senders, receivers = replicate((jnp.asarray(senders), jnp.asarray(receivers)))
        if senders.ndim != 1 or senders.shape != receivers.shape:
            shapes = f"{senders.shape} and {receivers.shape}"
            raise ValueError(f"senders and receivers must be vectors of one length, not {shapes}")
        senders, receivers = (_as_index(senders, n_senders), _as_index(receivers, n_receivers))
        present = (senders < n_senders) & (receivers < n_receivers)
        senders = jnp.where(present, senders, n_senders)
        receivers = jnp.where(present, receivers, n_receivers)
        by_receiver = sort_rows(receivers, senders, n_receivers)
        return cls(senders, receivers, by_receiver, sort_rows(senders, receivers, n_senders))

    @property
    def n_senders(self) -> int:
        return self.by_sender.starts.shape[0] - 1

    @property
    def n_receivers(self) -> int:
        return self.by_receiver.starts.shape[0] - 1

    @property
    def n_edges(self) -> int:
        return self.senders.shape[0]

    @property
    def present(self) -> Bool[Array, " edge"]:
        return self.receivers < self.n_receivers

    @property
    def is_gather(self) -> bool:
        """Whether receiver e has edge e and no other, so that a sum only copies rows."""
        return self.edge_side == "receiver"

    @property
    def reversed(self) -> "Adjacency":
        side = self.edge_side and ("sender" if self.is_gather else "receiver")
        return Adjacency(self.receivers, self.senders, self.by_sender, self.by_receiver, side)

    @property
    def incidence(self) -> "Adjacency":
        """Each edge as a sender of its own, so that ops on nodes also reduce values on edges."""
        steps = jnp.arange(self.n_edges + 1, dtype=jnp.int32)
        starts, _, edges = self.by_receiver
        senders = jnp.where(self.present, steps[:-1], self.n_edges)
        by_edge = Rows(steps, self.receivers, steps[:-1])
        return Adjacency(senders, self.receivers, Rows(starts, edges, edges), by_edge, "sender")

    def keeping(self, keep: Bool[Array, " edge"]) -> "Adjacency":
        """The same numbering of edges, with those not kept made absent."""
        senders = jnp.where(keep, self.senders, self.n_senders)
        return Adjacency.build(senders, self.receivers, self.n_senders, self.n_receivers)


Edges: TypeAlias = GraphsTuple | Adjacency


def adjacency_of(graph: Edges) -> Adjacency:
    if isinstance(graph, Adjacency):
        return graph
    return Adjacency.build(*ends_of(graph), count_nodes(graph), count_receivers(graph))


def with_self_loops(
    graph: GraphsTuple, weights: Float[Array, " edge"] | None = None, *, replace: bool = True
) -> tuple[Adjacency, Float[Array, " node+edge"] | None]:
    """A loop of weight 1 per node, then the graph's edges; `replace` hides its own loops."""
    n_nodes, n_receivers = count_nodes(graph), count_receivers(graph)
    senders, receivers = (_as_index(end, n_nodes) for end in ends_of(graph))
    check_shapes({"graph.senders": (senders, "edge"), "graph.receivers": (receivers, "edge")})
    check_shapes({"weights": (weights, "edge")}, edge=senders.shape[0])
    loops = jnp.arange(n_receivers, dtype=jnp.int32)
    senders = jnp.where(senders == receivers, n_nodes, senders) if replace else senders
    senders, receivers = (concatenate([loops, end], 0) for end in (senders, receivers))
    adjacency = Adjacency.build(senders, receivers, n_nodes, n_receivers)
    if weights is not None:
        weights = concatenate([jnp.ones(n_receivers, weights.dtype), replicate(weights)], 0)
    return adjacency, weights


def count_nodes(graph: GraphsTuple) -> int:
    if not hasattr(graph.nodes, "shape"):
        raise TypeError(f"graph.nodes must be an array, not {type(graph.nodes).__name__}")
    return graph.nodes.shape[0]


def count_receivers(graph: GraphsTuple) -> int:
    """The first rows, for which a layer gives outputs: all, unless a stack trimmed a sample."""
    hops, n_nodes = hops_of(graph), count_nodes(graph)
    return n_nodes if hops is None or hops.receivers is None else min(hops.receivers, n_nodes)


def rows_at(x: Array, index: Int[Array, "..."], fill: float = 0) -> Array:
    """x[index] in plain JAX, with `fill` for an index past the end."""
    if x.shape[0] == 0:
        return jnp.full((*index.shape, *x.shape[1:]), fill, x.dtype)
    return jnp.take(x, index, axis=0, mode="fill", fill_value=fill)


def numbers_at(x: Array, ends: Int[Array, " edge"]) -> Array:
    """`rows_at` for an `Adjacency`'s ends, which are at most one past the last row; faster."""
    padded = jnp.pad(x, [(0, 1)] + [(0, 0)] * (x.ndim - 1))
    return padded.at[ends].get(mode="promise_in_bounds", wrap_negative_indices=False)


def ends_of(graph: GraphsTuple) -> tuple[Array, Array]:
    if graph.senders is None:  # jraph's way to say that there are no edges
        return jnp.zeros(0, jnp.int32), jnp.zeros(0, jnp.int32)
    return replicate((jnp.asarray(graph.senders), jnp.asarray(graph.receivers)))


def find_last_graph(graph: GraphsTuple) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """Return the index of the last graph of a batch that has nodes, and that of its first node."""
    node_counts = replicate(jnp.asarray(graph.n_node))
    index = node_counts.shape[0] - 1 - jnp.argmax(node_counts[::-1] > 0)
    return index, node_counts.sum() - node_counts[index]


def sort_rows(rows: Int[Array, " edge"], others: Int[Array, " edge"], size: int) -> Rows:
    """A stable sort by `rows`, which run from 0 to `size`; that last row is left out."""
    return Rows(*_sort((rows, others), size=size))


def _as_index(index: Array, size: int) -> Array:
    """int32, with `size` for all that is out of range."""
    if index.size and not jnp.issubdtype(index.dtype, jnp.integer):
        raise TypeError(f"senders and receivers must be integers, not {index.dtype}")
    index = index.astype(jnp.int32) if index.dtype.itemsize < 4 else index
    return jnp.where((index >= 0) & (index < size), index, size).astype(jnp.int32)


def _plain_sort(ends: tuple[Array, Array], *, size: int) -> tuple[Array, Array, Array]:
    rows, others = ends
    edges = jnp.argsort(rows, stable=True).astype(jnp.int32)
    counts = jnp.zeros(size + 1, jnp.int32).at[rows + 1].add(1, mode="drop")
    return jnp.cumsum(counts, dtype=jnp.int32), rows_at(others, edges), edges


_sort = Op("sort", _plain_sort, kernel="sort_edges", gpu_kernel="sort.sort_edges")
