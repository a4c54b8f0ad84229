"""Moving features along edges: sums, means, maxima and dot products.

The weighted sum and the dot product per edge are each other's derivatives, so gradients of any
order run on the same two kernels.
"""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from zoo.ops import edge_forms
from zoo.ops.adjacency import Adjacency, DenseGraphs, Edges, adjacency_of, numbers_at, rows_at
from zoo.ops.gather import take_rows
from zoo.ops.primitive import Arrays, Op, accumulator, result_dtype
from zoo.ops.rules import multilinear, transposed_pair
from zoo.ops.segments import segment_project
from zoo.ops.validation import validate_operands

Reduction = Literal["sum", "mean", "max"]


@validate_operands
def aggregate(
    graph: Edges,
    x: Float[Array, "sender *feature"],
    reduction: Reduction = "sum",
    weights: Float[Array, "edge *head"] | None = None,
) -> Float[Array, "receiver *feature"]:
    """Reduce wᵢⱼ xⱼ over the edges j → i into each node i. A node without any gets 0.

    The mean divides by Σⱼ wᵢⱼ, and the maximum skips edges of weight 0. For sums and means,
    weights of shape (edge, head) apply per head to `x` of shape (node, head, feature).
    """
    if isinstance(graph, DenseGraphs):
        return _aggregate_dense(graph, x, reduction, weights)
    adjacency, x = adjacency_of(graph), x if hasattr(x, "places") else jnp.asarray(x)
    if not isinstance(x, Array):
        return _aggregate_selected(adjacency, x, reduction, weights)
    dtype = accumulator(x, weights)
    wide = x.astype(dtype if reduction == "max" else _get_storage_dtype(dtype, x))
    if weights is not None:
        if weights.shape[1:] not in ((), () if reduction == "max" else x.shape[1:2]):
            raise ValueError(f"weights {weights.shape} do not fit a {reduction} of x {x.shape}")
        weights = jnp.asarray(weights, dtype)
    heads = 1 if weights is None else math.prod(weights.shape[1:])
    wide = wide.reshape(x.shape[0], heads, math.prod(x.shape[1:]) // heads)
    weights = None if weights is None else weights.reshape(adjacency.n_edges, heads)
    out = _REDUCTIONS[reduction](adjacency, wide, weights)
    return out.reshape(adjacency.n_receivers, *x.shape[1:]).astype(result_dtype(x))


@validate_operands
def aggregate_edges(
    graph: Edges,
    messages: Float[Array, "edge *feature"],
    reduction: Reduction = "sum",
    weights: Float[Array, "edge *head"] | None = None,
) -> Float[Array, "receiver *feature"]:
    """`aggregate` for values that lie on the edges."""
    return aggregate(adjacency_of(graph).incidence, messages, reduction, weights)


@validate_operands
def at_receivers(graph: Edges, x: Float[Array, "receiver *feature"]) -> Array:
    """The row of `x` at each edge's receiver."""
    return aggregate(adjacency_of(graph).incidence.reversed, x)


@validate_operands
def at_senders(graph: Edges, x: Float[Array, "sender *feature"]) -> Array:
    """The row of `x` at each edge's sender."""
    return at_receivers(adjacency_of(graph).reversed, x)


@validate_operands
def in_degree(graph: Edges, weights: Float[Array, "edge *head"] | None = None) -> Array:
    """The number of edges into each node (as float32), or the sum of their weights."""
    adjacency = adjacency_of(graph)
    if weights is None:
        return jnp.diff(adjacency.by_receiver.starts).astype(jnp.float32)
    return aggregate_edges(adjacency, weights)


def mean_weights(adjacency: Adjacency, weights: Array | None, dtype: Any) -> Array:
    """Each edge's share of the weight into its receiver: the entries of D⁻¹ A."""
    weights = None if weights is None else jnp.asarray(weights, dtype)
    degree = in_degree(adjacency, weights).astype(dtype)
    scale = jnp.where(degree == 0, 0, 1 / jnp.where(degree == 0, 1, degree))
    shares = numbers_at(scale, adjacency.receivers)
    if weights is None:
        return shares
    is_present = adjacency.present.reshape(-1, *[1] * (weights.ndim - 1))
    is_undefined = is_present & (weights != 0) & (shares == 0)
    return weights * reject_undefined(shares, is_undefined, "is 0, so its mean is undefined")


def reject_undefined(values: Array, is_undefined: Array, reason: str) -> Array:
    """Reject a normalisation by degree that signed edge weights leave undefined.

    Args:
        values: The normalisation factors.
        is_undefined: True for each factor that has no value.
        reason: What is wrong with the degree, for the error message.

    Returns:
        `values`, with NaN where undefined: a traced program cannot raise.

    Raises:
        ValueError: If a factor is undefined, and `is_undefined` is not traced.
    """
    if not isinstance(is_undefined, jax.core.Tracer) and np.any(np.asarray(is_undefined)):
        raise ValueError(
            f"The weighted in-degree of a node {reason}. Pass non-negative edge weights "
            "(context.edge_weight), or use a sum, which accepts signed ones."
        )
    return jnp.where(is_undefined, jnp.nan, values)


@validate_operands
def edge_dot(
    graph: Edges,
    sent: Float[Array, "sender *head feature"],
    received: Float[Array, "receiver *head feature"],
) -> Float[Array, "edge *head"]:
    """sentⱼ · receivedᵢ over the last axis, for each edge j → i."""
    adjacency, dtype = adjacency_of(graph), accumulator(sent, received)
    *heads, features = sent.shape[1:]
    dtype = _get_storage_dtype(dtype, sent, received)
    operands = (
        jnp.asarray(x, dtype).reshape(x.shape[0], math.prod(heads), features)
        for x in (sent, received)
    )
    (dots,) = _dot(adjacency, *operands)
    return dots.reshape(adjacency.n_edges, *heads).astype(result_dtype(sent))


def check_rows(name: str, x: Array, count: int, what: str) -> None:
    if x.shape[:1] != (count,):
        raise ValueError(f"{name} has shape {x.shape}, but the graph has {count} {what}")


def _get_storage_dtype(dtype: jnp.dtype, *arrays: Array) -> jnp.dtype:
    """bfloat16 reaches the kernels as it is, which halves the bytes that a GPU gathers."""
    is_narrow = dtype == jnp.float32 and all(x.dtype == jnp.bfloat16 for x in arrays)
    return arrays[0].dtype if is_narrow else dtype


def _aggregate_dense(graph: DenseGraphs, x: Array, reduction: str, weights: Array | None) -> Array:
    if reduction not in ("sum", "mean") or weights is not None:
        raise ValueError("DenseGraphs hold their own weights, and have only sums and means")
    rows = jax.lax.collapse(graph.shares if reduction == "mean" else graph.adjacency, 0, 2)
    return segment_project(graph.n_node, rows, x.reshape(*graph.adjacency.shape[:2], -1))


def _aggregate_selected(edges: Adjacency, x: Any, reduction: Reduction, weights: Any) -> Array:
    """Of a dense `Selected`, straight from its table. That spares a copy of every sender's row."""
    senders = rows_at(jnp.asarray(x.places), edges.senders, -1)
    edges = Adjacency.build(senders, edges.receivers, len(x.table), edges.n_receivers)
    return aggregate(edges, x.table.astype(accumulator(x, x.table)), reduction, weights).astype(
        x.dtype
    )


def _sum(adjacency: Adjacency, x: Array, weights: Array | None) -> Array:
    (total,) = _weighted_sum(adjacency, x, *(() if weights is None else (weights,)))
    return total


def _mean(adjacency: Adjacency, x: Array, weights: Array | None) -> Array:
    # Scaling the edges, not the sums, spares a pass over the features.
    shares = mean_weights(adjacency, weights, accumulator(x))
    return _sum(adjacency, x, shares[:, None] if weights is None else shares)


def _max(adjacency: Adjacency, x: Array, weights: Array | None) -> Array:
    """Find the winning edges, then read them: the gradient is that of the reading."""
    x, weights = x[:, 0], None if weights is None else weights[:, 0]
    if adjacency.n_edges == 0:
        return jnp.zeros((adjacency.n_receivers, x.shape[1]), x.dtype)
    if weights is not None:
        adjacency = adjacency.keeping(weights != 0)
    (winners,) = _argmax((adjacency, *jax.lax.stop_gradient((x, weights))))
    (best,) = _read_winners((adjacency, winners), x)
    return best if weights is None else best * take_rows(weights, winners)


_REDUCTIONS = {"sum": _sum, "mean": _mean, "max": _max}


def _transpose_sum(adjacency: Adjacency, operands: Any, d_results: Arrays) -> Any:
    x, *weights = operands
    if x is None:
        return *_weighted_sum(adjacency.reversed, *d_results, *weights), *[None] * len(weights)
    return None, *_dot(adjacency, x, *d_results)


def _transpose_dot(adjacency: Adjacency, operands: Any, d_results: Arrays) -> Any:
    sent, received = operands
    if sent is None:
        return *_weighted_sum(adjacency.reversed, received, *d_results), None
    return None, *_weighted_sum(adjacency, sent, *d_results)


_weighted_sum = multilinear(
    "weighted_sum",
    edge_forms.sum_messages,
    _transpose_sum,
    gpu_kernel="sums.weighted_sum",
    on_gpu=edge_forms.sum_messages_on_gpu,
    on_tpu=edge_forms.sum_sorted_messages,
)
_dot = multilinear(
    "edge_dot",
    edge_forms.dot_endpoints,
    _transpose_dot,
    gpu_kernel="pairs.edge_dot",
    on_tpu=edge_forms.dot_sorted_endpoints,
)
_argmax = Op(
    "argmax",
    edge_forms.find_winners,
    kernel="argmax",
    gpu_kernel="maxima.argmax",
    on_tpu=edge_forms.find_sorted_winners,
)
_read_winners = transposed_pair(
    "read_winners",
    edge_forms.read_winners,
    edge_forms.sum_at_winners,
    gpu_kernel="maxima.sum_at_winners",
    on_tpu=edge_forms.sum_sorted_at_winners,
)
