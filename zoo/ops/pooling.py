"""Making graphs smaller: by keeping their best nodes, or by merging nodes into clusters."""

from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, Context, DenseGraphs, adjacency_of, rows_at
from zoo.ops.aggregate import aggregate, aggregate_edges
from zoo.ops.attention import edge_softmax
from zoo.ops.devices import batch_mean
from zoo.ops.gather import sum_rows, take_rows
from zoo.ops.graphs import (
    between_real_nodes,
    first_numbers,
    graph_sizes,
    membership,
    readout,
    real_nodes,
)
from zoo.ops.linear import project
from zoo.ops.normalise import inverse_root
from zoo.ops.primitive import Arrays, Op, accumulator
from zoo.ops.segments import segment_outer
from zoo.ops.shapes import check_shapes
from zoo.ops.sparse import dense
from zoo.ops.validation import validate_operands


class Coarse(NamedTuple):
    """One level of DiffPool. Both losses are means over the graphs that have real nodes."""

    graph: DenseGraphs
    context: Context
    assignments: Float[Array, "node cluster"]  # S: a real node's row sums to 1, and padding's to 0
    link: Float[Array, ""]  # ‖A − S Sᵀ‖ / n², in the Frobenius norm
    entropy: Float[Array, ""]  # of a node's row of S, averaged over its graph


@validate_operands
def attention_readout(
    graph: GraphsTuple,
    scores: Float[Array, "node *head"],
    x: Float[Array, "node *feature"],
    context: Context | None = None,
) -> Float[Array, "graph *feature"]:
    """Σᵢ softmaxᵢ(scores) xᵢ, over each graph's real nodes."""
    members = membership(graph, context)
    return aggregate(members, x, "sum", edge_softmax(members, scores))


@validate_operands
def top_k(
    graph: GraphsTuple, scores: Float[Array, " node"], ratio: float, context: Context | None = None
) -> Bool[Array, " node"]:
    """True for the ⌈ratio · n⌉ highest of each graph's n real nodes. A tie goes to the first."""
    if not 0 < ratio <= 1:
        raise ValueError(f"ratio must be above 0 and at most 1, not {ratio}")
    members = membership(graph, context)
    # In whole numbers, since in float32 0.6 · 25 is above 15.
    top, bottom = Fraction(ratio).limit_denominator(10_000).as_integer_ratio()
    whole, rest = jnp.divmod(graph_sizes(graph, context), bottom)
    counts = whole * top - (-rest * top // bottom)
    scores = jax.lax.stop_gradient(scores).astype(accumulator(scores))
    (kept,) = _highest((members, counts, jnp.where(jnp.isnan(scores), jnp.inf, scores)))
    return kept


@validate_operands
def top_k_pool(
    graph: GraphsTuple, vector: Float[Array, " feature"], ratio: float, context: Context | None
) -> tuple[GraphsTuple, Context]:
    """Keep the `top_k` nodes by y = h · vector / ‖vector‖, as h tanh(y), and mask the others."""
    h, context = dense(graph.nodes), context or Context()
    check_shapes({"graph.nodes": (h, "node feature"), "vector": (vector, "feature")})
    scores = project(h, (vector * inverse_root(vector @ vector))[:, None])[:, 0]
    kept = top_k(graph, scores, ratio, context)
    weights = jnp.float32(1) if context.edge_weight is None else context.edge_weight
    weights = jnp.where(between_real_nodes(graph, Context(kept)), weights, 0)
    nodes = h * jnp.where(kept, jnp.tanh(scores), 0)[:, None]
    return graph._replace(nodes=nodes), Context(kept, weights, positions=context.positions)


@validate_operands
def diff_pool(
    graph: GraphsTuple | DenseGraphs,
    z: Float[Array, "node feature"],
    logits: Float[Array, "node cluster"],
    context: Context | None = None,
) -> Coarse:
    """X' = Sᵀ Z and A' = Sᵀ A S, where S = softmax(logits) (Ying et al. 2018, arXiv:1806.08804).

    No nodes × nodes array is built: ‖A − S Sᵀ‖² is ‖A‖² − 2 tr A' + ‖Sᵀ S‖².
    """
    real, sizes = real_nodes(graph, context)[:, None], graph_sizes(graph, context)
    logarithms = jax.nn.log_softmax(jnp.where(real, logits, 0))
    s = jnp.where(real, jnp.exp(logarithms), 0)
    spread = aggregate(graph, s, "sum", context and context.edge_weight)
    nodes, adjacency, overlaps = (segment_outer(graph.n_node, s, y) for y in (z, spread, s))

    squares = _squared_weights(graph, context) - 2 * (s * spread).sum(1)
    squares = readout(graph, squares, "sum", context) + jnp.square(overlaps).sum((1, 2))
    link = squares * inverse_root(squares) / jnp.square(jnp.maximum(sizes, 1).astype(s.dtype))
    entropy = readout(graph, -(s * logarithms).sum(1), "mean", context)
    coarse = DenseGraphs.build(jax.lax.collapse(nodes, 0, 2), adjacency)
    clusters, numbers = s.shape[1], first_numbers(graph, context)
    if numbers is not None:
        numbers = (numbers[:, None] * clusters + jnp.arange(clusters)[None]).ravel()
    context = Context((sizes > 0).repeat(clusters), numbers=numbers)
    return Coarse(coarse, context, s, batch_mean(link, sizes > 0), batch_mean(entropy, sizes > 0))


def _squared_weights(graph: GraphsTuple | DenseGraphs, context: Context | None) -> Array:
    """Σⱼ Aᵢⱼ² for each node. Repeated edges add up to one entry of A before it is squared."""
    if isinstance(graph, DenseGraphs):
        return jnp.square(graph.adjacency).sum(2).ravel()
    edges, weights = adjacency_of(graph), context and context.edge_weight
    weights = jnp.where(between_real_nodes(graph, context), 1.0 if weights is None else weights, 0)
    order, sizes = edges.by_sender.edges, (edges.n_senders, edges.n_receivers)
    # Sorted by sender and then by receiver, the repeats of an edge lie side by side.
    twice = Adjacency.build(edges.senders[order], edges.receivers[order], *sizes).by_receiver
    order = order[twice.edges]
    changes = (jnp.diff(end[order], prepend=-1) != 0 for end in (edges.senders, edges.receivers))
    entry = (
        jnp.zeros_like(order).at[order].set(jnp.cumsum(jnp.logical_or(*changes), dtype="i4") - 1)
    )
    totals = sum_rows(weights, entry, edges.n_edges)
    return aggregate_edges(edges, weights * take_rows(totals, entry))


def _plain_highest(operands: tuple[Adjacency, Array, Array]) -> Arrays:
    members, counts, scores = operands
    order = jnp.lexsort((-scores, members.receivers))
    graphs = members.receivers[order]
    ranks = jnp.arange(order.shape[0]) - members.by_receiver.starts[graphs]
    return (jnp.zeros(order.shape[0], bool).at[order].set(ranks < rows_at(counts, graphs)),)


_highest = Op("highest", _plain_highest, kernel="highest")
