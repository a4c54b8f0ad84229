"""GAT's and GATv2's scores, softmax, dropout and sum, in one pass over the edges.

The forward pass keeps two normalisers per receiver and head. The backward pass recomputes each
weight from them, once by receiver and once by sender, so no float array has a row per edge.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.monoids import SOFTMAX, SUM
from zoo.ops.kernels.gpu.pairs import apply_vector, load_vector, scale_negatives
from zoo.ops.kernels.gpu.rows import Accumulator, Reduction, reduce_rows, store_state
from zoo.ops.kernels.gpu.softmax import NORMALISERS, make_softmax_state, store_normalisers
from zoo.ops.kernels.gpu.tiles import (
    Tuning,
    choose_tile,
    get_type,
    load_rows,
    load_scalars,
    load_vectors,
    store_rows,
)
from zoo.ops.kernels.protocols import IndexedEdges

TUNING = Tuning()

# The operands' positions. The keep mask comes last, if there is one, and the vector before it.
_SENT = tl.constexpr(0)
_RECEIVED = tl.constexpr(1)
_VALUES = tl.constexpr(2)
_D_OUT = tl.constexpr(3)
_MAXIMUM = tl.constexpr(4)
_SCALE = tl.constexpr(5)
_OUT_OR_MEAN = tl.constexpr(6)  # by receiver, the output; by sender, its dot product with d_out


@dataclasses.dataclass(frozen=True)
class _Options:
    slope: float
    gain: float
    is_dynamic: bool  # GATv2, in which `sent` and `received` are vectors
    has_dropout: bool


def attend(
    fixed: tuple[IndexedEdges, jax.Array | None], *operands: jax.Array, slope: float, gain: float
) -> list[jax.Array]:
    """The output and its normalisers, for (sent, received, values) and, in GATv2, the vector."""
    edges, keep_mask = fixed
    sent, received, values, *vector = operands
    options = _Options(slope, gain, bool(vector), keep_mask is not None)
    accumulators = (*NORMALISERS, Accumulator(True))
    steps = (_load_receiver, _visit_forward, _store_forward)
    reduction = Reduction("attend", SOFTMAX, accumulators, *steps, options)
    normaliser = jax.ShapeDtypeStruct(received.shape[:2], received.dtype)
    outputs = [normaliser, normaliser, get_type(values, edges.n_receivers)]
    arrays = [sent, received, values, *vector, keep_mask]
    maximum, scale, out = _reduce(reduction, edges, arrays, outputs)
    return [out, maximum, scale]


def attend_cotangent(
    fixed: tuple[tuple[IndexedEdges, jax.Array | None], Sequence[jax.Array]],
    *operands: jax.Array,
    slope: float,
    gain: float,
) -> list[jax.Array]:
    """The cotangents of the operands of `attend`, which are followed by that of its output."""
    (edges, keep_mask), (out, maximum, scale) = fixed
    sent, received, values, *vector, d_out = operands
    options = _Options(slope, gain, bool(vector), keep_mask is not None)
    pair_sum = Accumulator(options.is_dynamic)
    shared = [sent, received, values, d_out, maximum, scale]

    steps = (_load_receiver_gradient, _visit_by_receiver, _store_by_receiver)
    reduction = Reduction("attend_by_receiver", SUM, (pair_sum,), *steps, options)
    arrays = [*shared, out, *vector, keep_mask]
    d_received, mean = _reduce(reduction, edges, arrays, [get_type(received), get_type(scale)])

    steps = (_load_sender, _visit_by_sender, store_state)
    reduction = Reduction("attend_by_sender", SUM, (pair_sum, Accumulator(True)), *steps, options)
    arrays = [*shared, mean, *vector, keep_mask]
    d_sent, d_values = _reduce(reduction, edges.reversed, arrays, map(get_type, (sent, values)))
    if not vector:
        return [d_sent, d_received, d_values]
    d_sent, d_received, d_vector = apply_vector(sent, received, vector[0], d_sent, d_received)
    return [d_sent, d_received, d_values, d_vector]


def _reduce(reduction: Reduction, edges: IndexedEdges, arrays: Any, outputs: Any) -> Any:
    tile = choose_tile(arrays[_VALUES], TUNING, whole_heads=True)
    operands = [array for array in arrays if array is not None]
    return reduce_rows(reduction, edges, tile, operands, list(outputs))


@triton.jit
def _compute_logit(
    operands: tl.tuple, pair: tl.tensor, lanes: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    logit = scale_negatives(pair, pair, spec.options.slope)
    if spec.options.is_dynamic:
        vector = load_vector(operands[len(operands) - 1 - spec.options.has_dropout], lanes, spec)
        logit = tl.sum(logit * vector, 1, keep_dims=True)
    return logit


@triton.jit
def _apply_dropout(
    x: tl.tensor, operands: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    if spec.options.has_dropout:
        is_kept = load_scalars(operands[len(operands) - 1], edge, spec) != 0
        x = tl.where(is_kept, x * spec.options.gain, 0)
    return x


@triton.jit
def _load_sender(operands: tl.tuple, sender: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    sent = load_rows(operands[_SENT], sender, spec.options.is_dynamic, spec)
    return sent, load_vectors(operands[_VALUES], sender, spec)


@triton.jit
def _load_receiver(operands: tl.tuple, receiver: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    return load_rows(operands[_RECEIVED], receiver, spec.options.is_dynamic, spec)


@triton.jit
def _visit_forward(
    operands: tl.tuple, received: tl.tensor, sender: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    sent, value = _load_sender(operands, sender, spec)
    state = make_softmax_state(_compute_logit(operands, sent + received, edge[2], spec), edge[1])
    return [state[0], state[1], value * _apply_dropout(state[1], operands, edge, spec)]


@triton.jit
def _store_forward(
    outputs: tl.tuple, received: tl.tensor, row: tl.tuple, state: tl.tuple, spec: tl.constexpr
) -> None:
    scale = store_normalisers(outputs, received, row, state, spec)
    store_rows(outputs[2], row, state[2] * scale, spec)


@triton.jit
def _load_softmax(operands: tl.tuple, receiver: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    """What the backward pass needs of a receiver, except the mean of its weights' cotangents."""
    return (
        _load_receiver(operands, receiver, spec),
        load_vectors(operands[_D_OUT], receiver, spec),
        load_scalars(operands[_MAXIMUM], receiver, spec),
        load_scalars(operands[_SCALE], receiver, spec),
    )


@triton.jit
def _differentiate_edge(
    operands: tl.tuple, sender: tl.tuple, receiver: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    """Return d_logit · LeakyReLU'(pair), and the edge's term of the cotangent of its value."""
    sent, value = sender
    received, d_out, maximum, scale = receiver[0]
    pair = sent + received
    logit = tl.where(edge[1], _compute_logit(operands, pair, edge[2], spec), -float("inf"))
    weight = tl.exp(logit - maximum) * scale
    used_weight = _apply_dropout(weight, operands, edge, spec)
    d_logit = used_weight * tl.sum(d_out * value, 1, keep_dims=True) - weight * receiver[1]
    d_logit = tl.where(edge[1], d_logit, 0)
    return [scale_negatives(d_logit, pair, spec.options.slope), used_weight * d_out]


@triton.jit
def _load_receiver_gradient(operands: tl.tuple, row: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    softmax = _load_softmax(operands, row, spec)
    out = load_vectors(operands[_OUT_OR_MEAN], row, spec)
    return softmax, tl.sum(out * softmax[1], 1, keep_dims=True)


@triton.jit
def _visit_by_receiver(
    operands: tl.tuple, receiver: tl.tuple, sender: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    sender_values = _load_sender(operands, sender, spec)
    return [_differentiate_edge(operands, sender_values, receiver, edge, spec)[0]]


@triton.jit
def _store_by_receiver(
    outputs: tl.tuple, receiver: tl.tuple, row: tl.tuple, state: tl.tuple, spec: tl.constexpr
) -> None:
    store_rows(outputs[0], row, state[0], spec)
    store_rows(outputs[1], row, receiver[1], spec)


@triton.jit
def _visit_by_sender(
    operands: tl.tuple, sender: tl.tuple, receiver: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    mean = load_scalars(operands[_OUT_OR_MEAN], receiver, spec)
    receiver_values = (_load_softmax(operands, receiver, spec), mean)
    return _differentiate_edge(operands, sender, receiver_values, edge, spec)
