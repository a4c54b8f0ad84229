"""Attention between all the nodes of each graph, a tile of pairs at a time.

As in FlashAttention (Dao et al. 2022, arXiv:2205.14135), the backward pass recomputes the weights
from each query's log-sum-exp. A tile of nodes visits only the graphs that its nodes are in.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.launch import launch_kernel
from zoo.ops.kernels.gpu.monoids import replace_empty_maximum
from zoo.ops.kernels.gpu.segments import MIN_DOT_SIZE, get_dot_precision
from zoo.ops.kernels.gpu.tiles import get_type

_MAX_FEATURES = 128  # a wider head does not fit in registers
_PROBE_COUNT = tl.constexpr(128)


@dataclasses.dataclass(frozen=True)
class _Spec:
    head_count: int
    feature_count: int
    feature_block: int
    threshold: int
    gain: float
    has_dropout: bool
    precision: str
    side: int  # of the program's own nodes: 0 for queries, 1 for keys
    own_tile: int = 32
    other_tile: int = 64
    warp_count: int = 2


def attend_all(fixed: Any, *operands: jax.Array, **options: Any) -> list[jax.Array]:
    """The output and each query's log-sum-exp, for (queries, keys, values)."""
    queries = operands[0]
    outputs = [get_type(queries), jax.ShapeDtypeStruct(queries.shape[:2], queries.dtype)]
    return _launch("attend_all", _forward, 0, fixed, operands, outputs, **options)


def attend_all_cotangent(known: Any, *operands: jax.Array, **options: Any) -> list[jax.Array]:
    """The cotangents of (queries, keys, values), which are followed by that of the output."""
    fixed, (out, log_total) = known
    queries, keys, values, d_out = operands
    normalisers = (log_total, (out * d_out).sum(-1))
    row_type = get_type(queries)
    arrays = (queries, d_out, keys, values, *normalisers)
    d_queries = _launch("attend_all_by_query", _backward, 0, fixed, arrays, [row_type], **options)
    arrays = (keys, values, queries, d_out, *normalisers)
    d_others = _launch("attend_all_by_key", _backward, 1, fixed, arrays, [row_type] * 2, **options)
    return d_queries + d_others


def _launch(
    name: str,
    function: Any,
    side: int,
    fixed: Any,
    operands: Sequence[jax.Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    *,
    threshold: int,
    gain: float,
) -> list[jax.Array]:
    graph_ids, is_real, draws = fixed
    node_count, head_count, feature_count = operands[0].shape
    if operands[0].dtype != jnp.float32 or feature_count > _MAX_FEATURES:
        raise KernelNotApplicable
    block = max(triton.next_power_of_2(feature_count), MIN_DOT_SIZE)
    has_dropout = draws is not None
    dropout = (threshold, gain, has_dropout)
    spec = _Spec(head_count, feature_count, block, *dropout, get_dot_precision(), side)
    if block > 32:
        spec = dataclasses.replace(spec, other_tile=32, warp_count=4)
    nodes = [graph_ids, is_real.astype(jnp.int8), *[draws] * has_dropout]
    grid = (triton.cdiv(node_count, spec.own_tile), head_count)
    return launch_kernel(name, function, spec, grid, [node_count], [nodes, operands], outputs)


@triton.jit
def _count_below(graph_ids: tl.tensor, limit: tl.tensor, node_count: tl.tensor) -> tl.tensor:
    """Search the sorted `graph_ids`, with many probes per step since each step is a slow load."""
    low = node_count * 0
    high = node_count
    while high > low:
        stride = tl.cdiv(high - low, _PROBE_COUNT)
        probes = low + (tl.arange(0, _PROBE_COUNT) + 1) * stride - 1
        is_below = tl.load(graph_ids + probes, probes < high, 2**31 - 1) < limit
        low += tl.sum(is_below.to(tl.int32)) * stride
        high = tl.minimum(high, low + stride - 1)
    return low


@triton.jit
def _find_range(
    nodes: tl.tuple, first: tl.tensor, node_count: tl.tensor, spec: tl.constexpr
) -> tl.tuple:
    """Return the first and the end node of the graphs that the tile at `first` overlaps."""
    last_graph = tl.load(nodes[0] + tl.minimum(first + spec.own_tile, node_count) - 1)
    begin = _count_below(nodes[0], tl.load(nodes[0] + first), node_count)
    return begin, _count_below(nodes[0], last_graph + 1, node_count)


@triton.jit
def _load_labels(nodes: tl.tuple, at: tl.tuple, side: tl.constexpr, spec: tl.constexpr) -> tl.tuple:
    """Return each node's graph, or a negative value that depends on the side; and its draw."""
    rows, mask, head = at
    is_real = tl.load(nodes[1] + rows, mask, 0) != 0
    graph_ids = tl.where(is_real, tl.load(nodes[0] + rows, mask, 0), -1 - side)
    draws = rows
    if spec.has_dropout:
        draws = tl.load(nodes[2] + (rows.to(tl.int64) * 2 + side) * spec.head_count + head, mask, 0)
    return graph_ids, draws


@triton.jit
def _locate_rows(at: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    rows, mask, head = at
    features = tl.arange(0, spec.feature_block)[None, :]
    offsets = (rows.to(tl.int64)[:, None] * spec.head_count + head) * spec.feature_count + features
    return offsets, mask[:, None] & (features < spec.feature_count)


@triton.jit
def _load_rows(pointer: tl.tensor, at: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    offsets, mask = _locate_rows(at, spec)
    return tl.load(pointer + offsets, mask, 0)


@triton.jit
def _store_rows(pointer: tl.tensor, at: tl.tuple, rows: tl.tensor, spec: tl.constexpr) -> None:
    offsets, mask = _locate_rows(at, spec)
    tl.store(pointer + offsets, rows, mask)


@triton.jit
def _load_normalisers(operands: tl.tuple, at: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    offsets = at[0].to(tl.int64) * spec.head_count + at[2]
    return tl.load(operands[4] + offsets, at[1], 0), tl.load(operands[5] + offsets, at[1], 0)


@triton.jit
def _compute_scores(
    own: tl.tensor, other: tl.tensor, labels: tl.tuple, spec: tl.constexpr
) -> tl.tensor:
    scores = tl.dot(own, tl.trans(other), input_precision=spec.precision)
    return tl.where(labels[0][0][:, None] == labels[1][0][None, :], scores, -float("inf"))


@triton.jit
def _apply_dropout(weights: tl.tensor, labels: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    if spec.has_dropout:
        is_kept = labels[0][1][:, None] * labels[1][1][None, :] > spec.threshold
        weights = tl.where(is_kept, weights * spec.gain, 0)
    return weights


@triton.jit
def _forward(
    program: tl.tensor, head: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    nodes, operands, outputs = pointers
    rows = program * spec.own_tile + tl.arange(0, spec.own_tile)
    own = (rows, rows < tl.load(sizes), head)
    own_labels = _load_labels(nodes, own, 0, spec)
    queries = _load_rows(operands[0], own, spec)
    maximum = tl.full((spec.own_tile,), -float("inf"), tl.float32)
    total = tl.zeros_like(maximum)
    out = tl.zeros_like(queries)
    begin, end = _find_range(nodes, program * spec.own_tile, tl.load(sizes), spec)
    for start in range(begin, end, spec.other_tile):
        columns = start + tl.arange(0, spec.other_tile)
        other = (columns, columns < end, head)
        labels = (own_labels, _load_labels(nodes, other, 1, spec))
        scores = _compute_scores(queries, _load_rows(operands[1], other, spec), labels, spec)
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        shift = replace_empty_maximum(new_maximum)
        powers = tl.exp(scores - shift[:, None])
        rescale = tl.exp(maximum - shift)
        total = total * rescale + tl.sum(powers, 1)
        values = _load_rows(operands[2], other, spec)
        powers = _apply_dropout(powers, labels, spec)
        out = tl.dot(powers, values, out * rescale[:, None], input_precision=spec.precision)
        maximum = new_maximum
    total = tl.where(total == 0, 1, total)
    _store_rows(outputs[0], own, out / total[:, None], spec)
    log_total = replace_empty_maximum(maximum) + tl.log(total)
    tl.store(outputs[1] + rows.to(tl.int64) * spec.head_count + head, log_total, own[1])


@triton.jit
def _backward(
    program: tl.tensor, head: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    """Each side has a *scored* array, queries or keys, and a *summed* one, d_out or values."""
    nodes, operands, outputs = pointers
    rows = program * spec.own_tile + tl.arange(0, spec.own_tile)
    own = (rows, rows < tl.load(sizes), head)
    own_labels = _load_labels(nodes, own, spec.side, spec)
    own_scored = _load_rows(operands[0], own, spec)
    own_summed = _load_rows(operands[1], own, spec)
    own_normalisers = _load_normalisers(operands, own, spec)
    d_scored = tl.zeros_like(own_scored)
    d_summed = tl.zeros_like(own_summed)
    begin, end = _find_range(nodes, program * spec.own_tile, tl.load(sizes), spec)
    for start in range(begin, end, spec.other_tile):
        columns = start + tl.arange(0, spec.other_tile)
        other = (columns, columns < end, head)
        labels = (own_labels, _load_labels(nodes, other, 1 - spec.side, spec))
        scored = _load_rows(operands[2], other, spec)
        summed = _load_rows(operands[3], other, spec)
        if spec.side == 0:
            log_total, mean = [x[:, None] for x in own_normalisers]
        else:
            log_total, mean = [x[None, :] for x in _load_normalisers(operands, other, spec)]
        weights = tl.exp(_compute_scores(own_scored, scored, labels, spec) - log_total)
        used = _apply_dropout(weights, labels, spec)
        d_used = tl.dot(own_summed, tl.trans(summed), input_precision=spec.precision)
        d_scores = used * d_used - weights * mean
        d_scored = tl.dot(d_scores, scored, d_scored, input_precision=spec.precision)
        if spec.side == 1:
            d_summed = tl.dot(used, summed, d_summed, input_precision=spec.precision)
    _store_rows(outputs[0], own, d_scored, spec)
    if spec.side == 1:
        _store_rows(outputs[1], own, d_summed, spec)
