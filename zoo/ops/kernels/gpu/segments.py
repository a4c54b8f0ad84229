"""A matrix product per segment of rows, such as a relation or a node type, and its transpose."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.launch import launch_kernel
from zoo.ops.kernels.gpu.tiles import clamp_index
from zoo.ops.tracing import get_matmul_precision

# A longer segment's outer product is summed in pieces, by several programs.
MIN_PIECE_ROWS = 64
_MAX_PIECE_ROWS = 1024
_PIECE_COUNT = 128  # about one per multiprocessor
_MAX_UNSPLIT_ROWS = 8192
MIN_DOT_SIZE = 16  # of each axis in `tl.dot`
_MAX_BLOCK = 64
_TF32_PRECISIONS = (None, "default", "high", "bfloat16", "tensorfloat32")


@dataclasses.dataclass(frozen=True)
class _Spec:
    """For `block_count` matrices of `height` × `width` in each segment."""

    block_count: int
    height: int
    width: int
    height_tile: int
    width_tile: int
    row_tile: int
    precision: str
    warp_count: int = 4


@dataclasses.dataclass(frozen=True)
class _SumSpec:
    column_count: int
    column_tile: int = 64
    piece_tile: int = 32
    warp_count: int = 4


def segment_project(starts: jax.Array, x: jax.Array, matrices: jax.Array) -> list[jax.Array]:
    """Multiply `x` (row, block, a) by each row's own of `matrices` (segment, block, a, b)."""
    spec = _make_spec(x, matrices.shape[3], max_height_tile=32, row_tile=64)
    tile_count = spec.block_count * triton.cdiv(spec.width, spec.width_tile)
    grid = (triton.cdiv(len(x), spec.row_tile), tile_count)
    sizes = (len(x), len(matrices))
    output = jax.ShapeDtypeStruct((*x.shape[:2], spec.width), x.dtype)
    inputs = [(starts, x, matrices)]
    return launch_kernel("segment_project", _project, spec, grid, sizes, inputs, [output])


def segment_outer(starts: jax.Array, x: jax.Array, y: jax.Array) -> list[jax.Array]:
    """xᵀ y over each segment's rows, per block.

    A *piece* is the rows of segment g inside the aligned chunk c, and has the index g + c.
    """
    spec = _make_spec(x, y.shape[2], max_height_tile=_MAX_BLOCK, row_tile=32)
    segment_count = len(starts) - 1
    piece_rows = min(triton.next_power_of_2(len(x) // _PIECE_COUNT), _MAX_PIECE_ROWS)
    piece_rows = max(piece_rows, MIN_PIECE_ROWS, spec.height, spec.width)
    if len(x) <= min(MIN_PIECE_ROWS * segment_count, _MAX_UNSPLIT_ROWS):  # saves a launch
        piece_rows = len(x) + 1
    piece_count = segment_count + len(x) // piece_rows
    shape = (spec.block_count, spec.height, spec.width)
    tiles = triton.cdiv(spec.height, spec.height_tile) * triton.cdiv(spec.width, spec.width_tile)
    grid = (piece_count, spec.block_count * tiles)
    sizes = (len(x), segment_count, piece_rows)
    output = jax.ShapeDtypeStruct((piece_count, *shape), x.dtype)
    pieces = launch_kernel("segment_outer", _outer, spec, grid, sizes, [(starts, x, y)], [output])
    if piece_count == segment_count:
        return pieces
    sum_spec = _SumSpec(math.prod(shape))
    grid = (segment_count, triton.cdiv(sum_spec.column_count, sum_spec.column_tile))
    output = jax.ShapeDtypeStruct((segment_count, *shape), x.dtype)
    inputs = [(starts, *pieces)]
    return launch_kernel("sum_pieces", _sum_pieces, sum_spec, grid, sizes, inputs, [output])


def get_dot_precision() -> str:
    """Return the `input_precision` of `tl.dot` that matches JAX's for matrix products."""
    return "tf32" if get_matmul_precision() in _TF32_PRECISIONS else "ieee"


def _make_spec(x: jax.Array, width: int, max_height_tile: int, row_tile: int) -> _Spec:
    if x.dtype != jnp.float32:
        raise KernelNotApplicable
    _, block_count, height = x.shape
    height_tile = min(max(triton.next_power_of_2(height), MIN_DOT_SIZE), max_height_tile)
    width_tile = min(max(triton.next_power_of_2(width), MIN_DOT_SIZE), _MAX_BLOCK)
    return _Spec(block_count, height, width, height_tile, width_tile, row_tile, get_dot_precision())


@triton.jit
def _load_start(starts: tl.tensor, segment: tl.tensor, sizes: tl.tensor) -> tl.tensor:
    return clamp_index(tl.load(starts + segment), 0, tl.load(sizes))


@triton.jit
def _find_segment(
    starts: tl.tensor, target: tl.tensor, by_piece: tl.constexpr, sizes: tl.tensor
) -> tl.tensor:
    """Return the last segment whose first row, or first piece, is at most `target`."""
    high = tl.load(sizes + 1)
    low = high * 0
    while high - low > 1:
        middle = low + (high - low) // 2
        first = _load_start(starts, middle, sizes)
        if by_piece:
            first = first // tl.load(sizes + 2) + middle
        low = tl.where(first <= target, middle, low)
        high = tl.where(first <= target, high, middle)
    return low


@triton.jit
def _locate(
    rows: tl.tensor, block: tl.tensor, columns: tl.tensor, width: tl.constexpr, spec: tl.constexpr
) -> tl.tensor:
    """Return the offsets into an array of shape (row, block, width)."""
    return (rows.to(tl.int64)[:, None] * spec.block_count + block) * width + columns[None, :]


@triton.jit
def _locate_matrix(
    index: tl.tensor, block: tl.tensor, inner: tl.tensor, columns: tl.tensor, spec: tl.constexpr
) -> tl.tuple:
    """Return the offsets into an array of shape (index, block, height, width), and their mask."""
    first_row = (index.to(tl.int64) * spec.block_count + block) * spec.height
    offsets = (first_row + inner[:, None]) * spec.width + columns[None, :]
    return offsets, (inner < spec.height)[:, None] & (columns < spec.width)[None, :]


@triton.jit
def _project(
    program: tl.tensor, tile: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    starts, x, matrices = pointers[0]
    block = tile % spec.block_count
    columns = tile // spec.block_count * spec.width_tile + tl.arange(0, spec.width_tile)
    first_row = program * spec.row_tile
    rows = first_row + tl.arange(0, spec.row_tile)
    segment = _find_segment(starts, first_row, False, sizes)
    begin = _load_start(starts, segment, sizes)
    out = pointers[1][0] + _locate(rows, block, columns, spec.width, spec)
    while (segment < tl.load(sizes + 1)) & (begin < first_row + spec.row_tile):
        end = _load_start(starts, segment + 1, sizes)
        if end > begin:
            is_inside = ((rows >= begin) & (rows < end))[:, None]
            product = tl.full((spec.row_tile, spec.width_tile), 0, tl.float32)
            for start in range(0, spec.height, spec.height_tile):
                inner = start + tl.arange(0, spec.height_tile)
                left_mask = is_inside & (inner < spec.height)[None, :]
                left = tl.load(x + _locate(rows, block, inner, spec.height, spec), left_mask, 0)
                offsets, right_mask = _locate_matrix(segment, block, inner, columns, spec)
                right = tl.load(matrices + offsets, right_mask, 0)
                product = tl.dot(left, right, product, input_precision=spec.precision)
            tl.store(out, product, is_inside & (columns < spec.width)[None, :])
        begin = end
        segment += 1


@triton.jit
def _outer(
    piece: tl.tensor, tile: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    starts, x, y = pointers[0]
    block = tile % spec.block_count
    tile = tile // spec.block_count
    width_tile_count: tl.constexpr = (spec.width + spec.width_tile - 1) // spec.width_tile
    inner = tile // width_tile_count * spec.height_tile + tl.arange(0, spec.height_tile)
    columns = tile % width_tile_count * spec.width_tile + tl.arange(0, spec.width_tile)
    segment = _find_segment(starts, piece, True, sizes)
    piece_rows = tl.load(sizes + 2)
    chunk_begin = (piece - segment) * piece_rows
    begin = tl.maximum(_load_start(starts, segment, sizes), chunk_begin)
    end = tl.minimum(_load_start(starts, segment + 1, sizes), chunk_begin + piece_rows)
    total = tl.full((spec.height_tile, spec.width_tile), 0, tl.float32)
    for start in range(begin, end, spec.row_tile):
        rows = start + tl.arange(0, spec.row_tile)
        left_mask = (rows < end)[:, None] & (inner < spec.height)[None, :]
        right_mask = (rows < end)[:, None] & (columns < spec.width)[None, :]
        left = tl.load(x + _locate(rows, block, inner, spec.height, spec), left_mask, 0)
        right = tl.load(y + _locate(rows, block, columns, spec.width, spec), right_mask, 0)
        total = tl.dot(tl.trans(left), right, total, input_precision=spec.precision)
    offsets, mask = _locate_matrix(piece, block, inner, columns, spec)
    tl.store(pointers[1][0] + offsets, total, mask)


@triton.jit
def _sum_pieces(
    segment: tl.tensor, tile: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    starts, pieces = pointers[0]
    piece_rows = tl.load(sizes + 2)
    begin = _load_start(starts, segment, sizes) // piece_rows + segment
    end = _load_start(starts, segment + 1, sizes) // piece_rows + segment + 1
    columns = tile * spec.column_tile + tl.arange(0, spec.column_tile)
    is_column = columns < spec.column_count
    totals = tl.full((spec.piece_tile, spec.column_tile), 0, tl.float32)
    for start in range(begin, end, spec.piece_tile):
        indices = (start + tl.arange(0, spec.piece_tile)[:, None]).to(tl.int64)
        offsets = indices * spec.column_count + columns[None, :]
        totals += tl.load(pieces + offsets, (indices < end) & is_column[None, :], 0)
    offsets = segment.to(tl.int64) * spec.column_count + columns
    tl.store(pointers[1][0] + offsets, tl.sum(totals, 0), is_column)
