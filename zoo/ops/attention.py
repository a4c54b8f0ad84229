"""Softmax over each node's incoming edges, and the additive attention of GAT and GATv2."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from zoo.ops import edge_forms
from zoo.ops.adjacency import Adjacency, Context, Edges, adjacency_of, rows_at
from zoo.ops.aggregate import aggregate, aggregate_edges, at_receivers, at_senders
from zoo.ops.linear import project
from zoo.ops.primitive import Arrays, Op, accumulator, result_dtype
from zoo.ops.random import edge_numbers, keep_mask
from zoo.ops.rules import WIDEST_FUSED, fused
from zoo.ops.validation import validate_operands


class Attention(NamedTuple):
    """How much each receiver attends to each sender. A receiver's weights sum to 1 per head."""

    senders: Int[Array, " edge"]
    receivers: Int[Array, " edge"]
    weights: Float[Array, "edge head"]


@validate_operands
def edge_softmax(
    graph: Edges, logits: Float[Array, "edge *head"], weights: Float[Array, " edge"] | None = None
) -> Float[Array, "edge *head"]:
    """αᵢⱼ = wᵢⱼ exp(logitᵢⱼ), normalised over the edges into i.

    An edge that is absent, has a logit of -inf or has no positive weight gets 0, even where that
    leaves a node with nothing.
    """
    adjacency, logits = adjacency_of(graph), jnp.asarray(logits)
    wide = logits.astype(accumulator(logits))
    wide = wide.reshape(adjacency.n_edges, math.prod(logits.shape[1:]))
    if weights is not None:
        column = jnp.asarray(weights, wide.dtype)[:, None]
        wide = jnp.where(column > 0, wide + jnp.log(jnp.where(column > 0, column, 1)), -jnp.inf)
    (normalised,) = _softmax(adjacency, wide)
    return normalised.reshape(logits.shape).astype(result_dtype(logits))


@validate_operands
def head_scores(
    z: Float[Array, "node head*feature"], vectors: Float[Array, "side head feature"]
) -> list[Float[Array, "node head"]]:
    """For each side, the dot product of every head's part of a row with that head's vector."""
    sides, heads, features = vectors.shape
    # One product with a block-diagonal matrix: XLA would transpose z to run a batched one.
    blocks = jnp.einsum("shf,hg->hfsg", vectors, jnp.eye(heads, dtype=vectors.dtype))
    return jnp.split(project(z, blocks.reshape(heads * features, sides * heads)), sides, axis=1)


@validate_operands
def attention_weights(
    graph: Edges,
    sent: Float[Array, "sender head"],
    received: Float[Array, "receiver head"],
    weights: Float[Array, " edge"] | None = None,
    *,
    negative_slope: float = 0.2,
) -> Attention:
    """αᵢⱼ = softmaxⱼ LeakyReLU(sentⱼ + receivedᵢ). Absent edges show as a 0 from node 0 to 0."""
    adjacency, dtype = adjacency_of(graph), accumulator(sent, received)
    logits = _compute_logits(
        adjacency, sent.astype(dtype), received.astype(dtype), slope=negative_slope
    )
    return attention_from_logits(adjacency, logits, weights)


@validate_operands
def dynamic_attention(
    graph: Edges,
    sent: Float[Array, "sender head feature"],
    received: Float[Array, "receiver head feature"],
    vector: Float[Array, "head feature"],
    weights: Float[Array, " edge"] | None = None,
    *,
    negative_slope: float = 0.2,
) -> Attention:
    """αᵢⱼ = softmaxⱼ vector · LeakyReLU(sentⱼ + receivedᵢ), per head."""
    adjacency, dtype = adjacency_of(graph), accumulator(sent, received, vector)
    operands = (jnp.asarray(x, dtype) for x in (sent, received, vector))
    logits = _compute_logits(adjacency, *operands, slope=negative_slope)
    return attention_from_logits(adjacency, logits, weights)


@validate_operands
def drop_attention(
    graph: Edges,
    alpha: Float[Array, "edge head"],
    rate: float,
    key: PRNGKeyArray | None,
    context: Context | None = None,
) -> Float[Array, "edge head"]:
    """The dropout that `attend` applies to α."""
    if key is None or not rate:
        return alpha
    kept = keep_mask(key, rate, edge_numbers(adjacency_of(graph), context), alpha.shape[1])
    return jnp.where(kept, alpha * (1 / (1 - rate)), 0)


@validate_operands
def attend(
    graph: Edges,
    sent: Float[Array, "sender head"],
    received: Float[Array, "receiver head"],
    values: Float[Array, "sender head feature"],
    weights: Float[Array, " edge"] | None = None,
    *,
    negative_slope: float = 0.2,
    rate: float = 0.0,
    key: PRNGKeyArray | None = None,
    context: Context | None = None,
) -> Float[Array, "receiver head feature"]:
    """Σⱼ αᵢⱼ valuesⱼ per head, with the α of `attention_weights`.

    Given a key, dropout at `rate` acts on α after the softmax.
    """
    adjacency = adjacency_of(graph)
    _, heads, features = values.shape
    op = _attend if heads * features <= WIDEST_FUSED else None
    dropout = _draw_dropout(adjacency, heads, rate, key, context)
    return _run_attention(op, adjacency, (sent, received, values), weights, dropout, negative_slope)


@validate_operands
def attend_dynamically(
    graph: Edges,
    sent: Float[Array, "sender head feature"],
    received: Float[Array, "receiver head feature"],
    vector: Float[Array, "head feature"],
    values: Float[Array, "sender head feature"],
    weights: Float[Array, " edge"] | None = None,
    *,
    negative_slope: float = 0.2,
    rate: float = 0.0,
    key: PRNGKeyArray | None = None,
    context: Context | None = None,
) -> Float[Array, "receiver head feature"]:
    """Σⱼ αᵢⱼ valuesⱼ per head, with the α of `dynamic_attention`: GATv2's `attend`.

    Args:
        graph: The edges j → i.
        sent: Each sender's half of the pairs that are scored.
        received: Each receiver's half.
        vector: Turns LeakyReLU(sentⱼ + receivedᵢ) into a logit per head.
        values: The rows to sum, of the shape of `sent`.
        weights: Scales each edge's share of the softmax.
        negative_slope: That of the LeakyReLU.
        rate: The rate of dropout on α, after the softmax.
        key: The key for dropout; None in evaluation.
        context: Its `numbers` make the dropout independent of padding.

    Returns:
        A row for each receiver, in the dtype of `values`.
    """
    adjacency = adjacency_of(graph)
    heads, features = vector.shape
    op = _attend_dynamic if features <= WIDEST_FUSED else None
    dropout = _draw_dropout(adjacency, heads, rate, key, context)
    operands = (sent, received, values, vector)
    return _run_attention(op, adjacency, operands, weights, dropout, negative_slope)


def attention_from_logits(adjacency: Adjacency, logits: Array, weights: Array | None) -> Attention:
    senders, receivers = (
        jnp.where(adjacency.present, end, 0) for end in (adjacency.senders, adjacency.receivers)
    )
    return Attention(senders, receivers, edge_softmax(adjacency, logits, weights))


def _run_attention(
    fused_op: Callable | None,
    adjacency: Adjacency,
    operands: Arrays,
    weights: Array | None,
    dropout: tuple[Array | None, float],
    slope: float,
) -> Array:
    """Attend over (sent, received, values, *vector); unfused with weights, or without an op."""
    keep, gain = dropout
    dtype = accumulator(*operands)
    run = fused_op
    if run is None or weights is not None:
        run = functools.partial(_attend_unfused, weights=weights)
    wide = (jnp.asarray(x, dtype) for x in operands)
    out, _, _ = run((adjacency, keep), *wide, slope=slope, gain=gain)
    return out.astype(result_dtype(operands[2]))


def _draw_dropout(
    adjacency: Adjacency, heads: int, rate: float, key: PRNGKeyArray | None, context: Context | None
) -> tuple[Array | None, float]:
    """Return the keep mask, if there is dropout, and the factor for the weights that it keeps."""
    if key is None or not rate:
        return None, 1.0
    keep = keep_mask(key, rate, edge_numbers(adjacency, context), heads)
    return keep.astype(jnp.int8), 1 / (1 - rate)


def _compute_logits(
    adjacency: Adjacency, sent: Array, received: Array, *vector: Array, slope: float
) -> Array:
    """GAT's logits or, given a vector, GATv2's."""
    if vector:
        return _pair_scores(adjacency, sent, received, *vector, slope=slope)[0]
    return _leaky(at_senders(adjacency, sent) + at_receivers(adjacency, received), slope)


def _leaky(x: Array, slope: float) -> Array:
    return jnp.where(x > 0, x, slope * x)


def _plain_pair_scores(
    adjacency: Adjacency, sent: Array, received: Array, vector: Array, *, slope: float
) -> Arrays:
    pairs = rows_at(sent, adjacency.senders) + rows_at(received, adjacency.receivers)
    return ((_leaky(pairs, slope) * vector[None]).sum(-1),)


_pair_scores = fused("pair_scores", _plain_pair_scores, gpu_kernel="pairs.pair_scores")


def _softmax_jvp(adjacency: Adjacency, operands: Arrays, tangents: Arrays) -> Any:
    (weights,) = _softmax(adjacency, *operands)
    moved = weights * tangents[0]
    mean = at_receivers(adjacency, aggregate_edges(adjacency, moved))
    return (weights,), (moved - weights * mean,)


_softmax: Op = Op(
    "softmax",
    edge_forms.normalise_logits,
    kernel="softmax",
    gpu_kernel="softmax.softmax",
    on_tpu=edge_forms.normalise_sorted_logits,
    jvp=_softmax_jvp,
)


def _attend_unfused(
    fixed: Any,
    sent: Array,
    received: Array,
    values: Array,
    *vector: Array,
    slope: float,
    gain: float,
    weights: Array | None = None,
    with_residuals: bool = False,
) -> Arrays:
    adjacency, keep = fixed
    logits = _compute_logits(adjacency, sent, received, *vector, slope=slope)
    alpha = edge_softmax(adjacency, logits, weights)
    alpha = alpha if keep is None else jnp.where(keep, alpha * gain, 0)
    out = aggregate(adjacency, values, "sum", alpha)
    if not with_residuals:
        return out, *[jnp.zeros(received.shape[:2], received.dtype)] * 2
    maximum, _, total = edge_forms.exponentiate_logits(adjacency, logits)
    return out, maximum, jnp.where(total == 0, 0, 1 / total)


_GPU_FORMS: dict[str, Any] = {
    "gpu_kernel": "attention.attend",
    "on_gpu": functools.partial(_attend_unfused, with_residuals=True),
}
_attend = fused("attend", _attend_unfused, **_GPU_FORMS)
_attend_dynamic = fused("attend_dynamic", _attend_unfused, kernel=None, **_GPU_FORMS)
