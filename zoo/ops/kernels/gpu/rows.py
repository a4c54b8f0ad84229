"""The one traversal behind every reduction over each receiver's edges, without atomics.

Rows are balanced in three ways, with no index beyond the sorted edges:

- A *short* row is reduced by one group of threads, so that a program takes several rows.
- A *long* row gets a whole program. One program probes every `short_limit`-th sorted edge, and
  takes that edge's row if it is long and no earlier probe falls in it.
- On a large graph, a first launch reduces each aligned *chunk* of edges that is inside one row, so
  that a hub is spread over the whole GPU. Its row then merges those partial states.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.launch import launch_kernel
from zoo.ops.kernels.gpu.monoids import Monoid
from zoo.ops.kernels.gpu.tiles import (
    Tile,
    clamp_index,
    get_groups,
    get_lanes,
    is_in_range,
    load_per_lane,
    load_rows,
    store_rows,
)
from zoo.ops.kernels.protocols import IndexedEdges

CHUNK_SIZE = 512
MIN_CHUNKED_EDGES = 2**17  # below this, a second launch costs more than most hubs do
_MIN_CHUNKED_DEGREE = 1024  # a mean degree at which every row is a hub
_EDGES_PER_SHORT_STEP = 2**13

_TRITON_DTYPES = {"float32": tl.float32, "float64": tl.float64, "int32": tl.int32}


@dataclasses.dataclass(frozen=True)
class Accumulator:
    """One tile of a reduction's state."""

    is_vector: bool
    identity: float = 0
    is_index: bool = False


@dataclasses.dataclass(frozen=True)
class Reduction:
    """What to compute for each row. `row`, `neighbour` and `edge` are (index, mask, lanes)."""

    name: str
    monoid: Monoid
    accumulators: tuple[Accumulator, ...]
    load_row: Any  # (operands, row, spec) -> what `visit_edge` and `store_row` need of the row
    visit_edge: Any  # (operands, row_values, neighbour, edge, spec) -> the edge's state
    store_row: Any  # (outputs, row_values, row, state, spec)
    options: Any = None


@dataclasses.dataclass(frozen=True)
class _Spec:
    reduction: Reduction
    tile: Tile
    dtypes: tuple[Any, ...]  # of the accumulators
    chunk_size: int  # 0 without chunks

    @property
    def warp_count(self) -> int:
        return self.tile.warp_count

    @property
    def options(self) -> Any:
        return self.reduction.options


def reduce_rows(
    reduction: Reduction,
    edges: IndexedEdges,
    tile: Tile,
    operands: Sequence[jax.Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
) -> list[jax.Array]:
    """Reduce over the edges into each receiver, in one launch or, with chunks, two.

    Args:
        reduction: What to compute.
        edges: The graph. An index out of range is masked or clamped, never dereferenced.
        tile: The heads and features, and how threads cover them.
        operands: The arrays that `reduction` reads. The first decides the accumulators' dtype.
        outputs: The types of the arrays that it writes, with a row per receiver.

    Returns:
        The outputs.
    """
    row_count = edges.n_receivers
    edge_count = edges.n_edges
    short_limit = choose_short_limit(edge_count)
    probe_count = triton.cdiv(edge_count, short_limit) if edge_count > short_limit else 0
    sizes = (row_count, edges.n_senders, edge_count, short_limit, probe_count)
    is_large = edge_count >= min(MIN_CHUNKED_EDGES, _MIN_CHUNKED_DEGREE * row_count)
    chunk_count = edge_count // CHUNK_SIZE if is_large else 0

    float_dtype = jnp.promote_types(operands[0].dtype, jnp.float32).name
    dtypes = ["int32" if state.is_index else float_dtype for state in reduction.accumulators]
    triton_dtypes = tuple(_TRITON_DTYPES[dtype] for dtype in dtypes)
    spec = _Spec(reduction, tile, triton_dtypes, CHUNK_SIZE if chunk_count else 0)
    inputs = [(*edges.by_receiver, edges.receivers), operands]
    if chunk_count:
        widths = [tile.feature_count if state.is_vector else 1 for state in reduction.accumulators]
        shapes = [(chunk_count, tile.head_count, width) for width in widths]
        partials = list(map(jax.ShapeDtypeStruct, shapes, dtypes))
        grid = (chunk_count, tile.tile_count)
        name = f"{reduction.name}_chunks"
        inputs.append(launch_kernel(name, _reduce_chunks, spec, grid, sizes, inputs, partials))
    grid = (probe_count + triton.cdiv(row_count, tile.group_count), tile.tile_count)
    return launch_kernel(reduction.name, _reduce_rows, spec, grid, sizes, inputs, outputs)


def choose_short_limit(edge_count: int) -> int:
    """A small graph waits for its slowest row; a large one pays for every probe."""
    return min(max(edge_count // _EDGES_PER_SHORT_STEP, 16), 64)


@triton.jit
def load_nothing(operands: tl.tuple, row: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    """The `load_row` of a reduction that needs nothing of the row."""
    return row[0]


@triton.jit
def store_state(
    outputs: tl.tuple, row_values: tl.tuple, row: tl.tuple, state: tl.tuple, spec: tl.constexpr
) -> None:
    """The `store_row` of a reduction whose outputs are its accumulators."""
    for index in tl.static_range(len(state)):
        store_rows(outputs[index], row, state[index], spec)


@triton.jit
def _make_identity(spec: tl.constexpr) -> tl.tuple:
    state = []
    for index in tl.static_range(len(spec.dtypes)):
        state += [_make_accumulator(index, spec)]
    return state


@triton.jit
def _make_accumulator(index: tl.constexpr, spec: tl.constexpr) -> tl.tensor:
    accumulator: tl.constexpr = spec.reduction.accumulators[index]
    width: tl.constexpr = spec.tile.feature_block if accumulator.is_vector else 1
    return tl.full((spec.tile.lane_count, width), accumulator.identity, spec.dtypes[index])


@triton.jit
def _find_row(index: tl.tuple, position: tl.tensor, sizes: tl.tensor) -> tl.tensor:
    """Return the receiver of the edge at a sorted position; out of range for an absent edge."""
    edge = clamp_index(tl.load(index[2] + position), 0, tl.load(sizes + 2) - 1)
    return tl.load(index[3] + edge)


@triton.jit
def _load_bounds(index: tl.tuple, row: tl.tensor, sizes: tl.tensor) -> tl.tuple:
    """Return the sorted positions at which a row begins and ends; none if it is out of range."""
    is_row = is_in_range(row, tl.load(sizes))
    edge_count = tl.load(sizes + 2)
    begin = clamp_index(load_per_lane(index[0] + row, is_row, 0), 0, edge_count)
    end = clamp_index(load_per_lane(index[0] + row + 1, is_row, 0), begin, edge_count)
    return begin, end


@triton.jit
def _accumulate_edges(
    pointers: tl.tuple,
    row_values: tl.tuple,
    span: tl.tuple,
    is_shared: tl.tensor,
    lanes: tl.tuple,
    sizes: tl.tensor,
    spec: tl.constexpr,
) -> tl.tuple:
    """Reduce `count` sorted edges from `begin`, skipping `gap` positions at `gap_begin`."""
    begin, count, gap_begin, gap = span
    neighbour_count = tl.load(sizes + 1)
    last_edge = tl.load(sizes + 2) - 1
    unroll: tl.constexpr = spec.tile.unroll
    offset = tl.where(is_shared, get_groups(spec), 0)
    stride = tl.where(is_shared, spec.tile.group_count, 1)
    state = _make_identity(spec)
    for start in range(0, tl.max(count), stride * unroll):
        visits = []
        for step in tl.static_range(unroll):
            item = start + step * stride + offset
            position = begin + item
            if spec.chunk_size > 0:
                position += tl.where(position >= gap_begin, gap, 0)
            neighbour = load_per_lane(pointers[0][1] + position, item < count, -1)
            edge = clamp_index(
                load_per_lane(pointers[0][2] + position, item < count, 0), 0, last_edge
            )
            mask = is_in_range(neighbour, neighbour_count)
            visits += [((neighbour, mask, lanes), (edge, mask, lanes))]
        states = [state]
        states += [spec.reduction.visit_edge(pointers[1], row_values, *at, spec) for at in visits]
        state = spec.reduction.monoid.merge(states)
    return state


@triton.jit
def _accumulate_partials(
    state: tl.tuple, partials: tl.tuple, span: tl.tuple, lanes: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    first_chunk, chunk_count = span
    unroll: tl.constexpr = spec.tile.unroll
    identity = _make_identity(spec)
    for start in range(0, tl.max(chunk_count), spec.tile.group_count * unroll):
        states = [state]
        for step in tl.static_range(unroll):
            item = start + step * spec.tile.group_count + get_groups(spec)
            at = (first_chunk + item, item < chunk_count, lanes)
            partial = []
            for index in tl.static_range(len(partials)):
                partial += [_load_partial(partials[index], at, identity[index], spec)]
            states += [partial]
        state = spec.reduction.monoid.merge(states)
    return state


@triton.jit
def _load_partial(
    pointer: tl.tensor, at: tl.tuple, identity: tl.tensor, spec: tl.constexpr
) -> tl.tensor:
    return tl.where(at[1], load_rows(pointer, at, identity.shape[1] > 1, spec), identity)


@triton.jit
def _fold_groups(state: tl.tuple, spec: tl.constexpr) -> tl.tuple:
    """Give every group the merged state of all groups."""
    groups: tl.constexpr = spec.tile.group_count
    split = [tl.reshape(tile, (groups, spec.tile.head_block, tile.shape[1])) for tile in state]
    folded = spec.reduction.monoid.fold(split)
    merged = []
    for index in tl.static_range(len(state)):
        merged += [tl.broadcast_to(folded[index], split[index].shape).reshape(state[index].shape)]
    return merged


@triton.jit
def _reduce_chunks(
    chunk: tl.tensor,
    tile_index: tl.tensor,
    sizes: tl.tensor,
    pointers: tl.tuple,
    spec: tl.constexpr,
) -> None:
    first = chunk * spec.chunk_size
    row = _find_row(pointers[0], first, sizes)
    begin, end = _load_bounds(pointers[0], row, sizes)
    if (begin <= first) & (first + spec.chunk_size <= end):
        lanes = get_lanes(tile_index, spec)
        groups = get_groups(spec)
        zeros = tl.zeros_like(groups)
        row_values = spec.reduction.load_row(pointers[1], (row + zeros, zeros < end, lanes), spec)
        span = (first, spec.chunk_size + zeros, first, zeros)
        state = _accumulate_edges(pointers, row_values, span, True, lanes, sizes, spec)
        at = (chunk + zeros, groups == 0, lanes)
        store_state(pointers[2], row_values, at, _fold_groups(state, spec), spec)


@triton.jit
def _reduce_rows(
    program: tl.tensor,
    tile_index: tl.tensor,
    sizes: tl.tensor,
    pointers: tl.tuple,
    spec: tl.constexpr,
) -> None:
    short_limit = tl.load(sizes + 3)
    probe_count = tl.load(sizes + 4)
    is_long = program < probe_count  # these come first, since they take longest
    first_row = (program - probe_count) * spec.tile.group_count
    has_work = program >= probe_count
    if is_long:
        probe = program * short_limit
        first_row = _find_row(pointers[0], probe, sizes)
        row_begin, row_end = _load_bounds(pointers[0], first_row, sizes)
        has_work = (row_end - row_begin > short_limit) & (probe - row_begin < short_limit)
    if has_work:
        lanes = get_lanes(tile_index, spec)
        groups = get_groups(spec)
        rows = first_row + tl.where(is_long, 0, groups)
        begin, end = _load_bounds(pointers[0], rows, sizes)
        is_own = (rows < tl.load(sizes)) & (is_long | (end - begin <= short_limit))
        row_values = spec.reduction.load_row(pointers[1], (rows, is_own, lanes), spec)
        count = tl.where(is_own, end - begin, 0)
        span = (begin, count, end, count)
        if spec.chunk_size > 0:
            first_chunk = tl.cdiv(begin, spec.chunk_size)
            chunk_count = tl.maximum((begin + count) // spec.chunk_size - first_chunk, 0)
            gap = chunk_count * spec.chunk_size
            span = (begin, count - gap, first_chunk * spec.chunk_size, gap)
        state = _accumulate_edges(pointers, row_values, span, is_long, lanes, sizes, spec)
        outputs = pointers[len(pointers) - 1]
        if is_long:
            total = state
            if spec.chunk_size > 0:
                chunks = (first_chunk, chunk_count)
                total = _accumulate_partials(state, pointers[2], chunks, lanes, spec)
            total = _fold_groups(total, spec)
            spec.reduction.store_row(outputs, row_values, (rows, groups == 0, lanes), total, spec)
        else:
            spec.reduction.store_row(outputs, row_values, (rows, is_own, lanes), state, spec)
