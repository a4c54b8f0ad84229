"""The tiles that the kernels on edges compute in, and their masked loads and stores.

A tile has a *lane* for each head of each *group*, and a column for each feature. A group works on
one edge at a time. Triton lays out two axes the same way in every release, but not three.

A *vector* array has shape (rows, heads, features), and a *scalar* array (rows, heads).
"""

import dataclasses
from typing import Any

import jax
import triton
import triton.language as tl

from zoo.ops.kernels.gpu.compilation import THREADS_PER_WARP

_BYTES_PER_LOAD = 16


@dataclasses.dataclass(frozen=True)
class Tile:
    head_count: int
    feature_count: int
    head_block: int
    feature_block: int
    feature_tile_count: int
    tile_count: int  # that cover all heads and features
    group_count: int
    unroll: int  # edges per group and iteration, whose loads overlap
    warp_count: int

    @property
    def lane_count(self) -> int:
        return self.group_count * self.head_block


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Launch parameters. The defaults are estimates, not the result of timings."""

    warp_count: int = 4
    unroll: int = 4
    max_columns: int = 128  # heads × features in a tile


def choose_tile(vectors: Any, tuning: Tuning, *, whole_heads: bool = False) -> Tile:
    """Choose the tile for an array of shape (rows, heads, features).

    Args:
        vectors: The array that the kernel gathers from, or its shape and dtype.
        tuning: The limits.
        whole_heads: Whether a tile must contain all the features of its heads.

    Returns:
        A tile in which each thread loads up to 16 adjacent bytes at a time.
    """
    _, head_count, feature_count = vectors.shape
    feature_block = triton.next_power_of_2(feature_count)
    if not whole_heads:
        feature_block = min(feature_block, tuning.max_columns)
    head_block = min(
        triton.next_power_of_2(head_count), max(tuning.max_columns // feature_block, 1)
    )
    alignment = feature_count & -feature_count
    per_thread = min(alignment, _BYTES_PER_LOAD // vectors.dtype.itemsize)
    capacity = tuning.warp_count * THREADS_PER_WARP * per_thread
    feature_tile_count = triton.cdiv(feature_count, feature_block)
    return Tile(
        head_count,
        feature_count,
        head_block,
        feature_block,
        feature_tile_count,
        tile_count=feature_tile_count * triton.cdiv(head_count, head_block),
        group_count=max(capacity // (head_block * feature_block), 1),
        unroll=tuning.unroll,
        warp_count=tuning.warp_count,
    )


def get_type(array: Any, row_count: int | None = None) -> jax.ShapeDtypeStruct:
    """Return the shape and dtype of `array`, optionally with another number of rows."""
    shape = array.shape if row_count is None else (row_count, *array.shape[1:])
    return jax.ShapeDtypeStruct(shape, array.dtype)


@triton.jit
def get_groups(spec: tl.constexpr) -> tl.tensor:
    """Return the group of each lane."""
    return tl.arange(0, spec.tile.lane_count)[:, None] // spec.tile.head_block


@triton.jit
def get_lanes(tile_index: tl.tensor, spec: tl.constexpr) -> tl.tuple:
    """Return the head of each lane, and the feature of each column."""
    heads = tl.arange(0, spec.tile.lane_count)[:, None] % spec.tile.head_block
    features = tl.arange(0, spec.tile.feature_block)[None, :]
    if spec.tile.tile_count > 1:
        heads += tile_index // spec.tile.feature_tile_count * spec.tile.head_block
        features += tile_index % spec.tile.feature_tile_count * spec.tile.feature_block
    return heads, features


@triton.jit
def is_in_range(index: tl.tensor, count: tl.tensor) -> tl.tensor:
    return (index >= 0) & (index < count)


@triton.jit
def clamp_index(index: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, low), high)


@triton.constexpr_function
def _format_load(bit_count: int, other: int) -> str:
    register = f"b{max(bit_count, 32)}"
    load = f"ld.global.nc.{'s8' if bit_count == 8 else register}"
    steps = f"setp.ne.b32 p, $2, 0; mov.{register} $0, {other}; @p {load} $0, [$1];"
    return f"{{ .reg .pred p; {steps} }}"


@triton.jit
def load_per_lane(pointers: tl.tensor, mask: tl.tensor, other: tl.constexpr) -> tl.tensor:
    """`tl.load` of one input value per lane, as an elementwise operation.

    Triton gives a `tl.load` its own layout, and converts that through shared memory with a barrier,
    which serialises the loads. An elementwise operation takes the layout of the tile that uses it.
    """
    dtype: tl.constexpr = pointers.dtype.element_ty
    bit_count: tl.constexpr = dtype.primitive_bitwidth
    result_type: tl.constexpr = tl.int32 if bit_count == 8 else dtype
    return tl.inline_asm_elementwise(
        _format_load(bit_count, other),
        "=l,l,r" if bit_count == 64 else "=r,l,r",
        [pointers.to(tl.int64), mask.to(tl.int32)],
        result_type.value,
        is_pure=True,
        pack=1,
    )


@triton.jit
def _locate(at: tl.tuple, is_vector: tl.constexpr, spec: tl.constexpr) -> tl.tuple:
    rows, mask, lanes = at
    offsets = rows.to(tl.int64) * spec.tile.head_count + lanes[0]
    mask = mask & (lanes[0] < spec.tile.head_count)
    if is_vector:
        offsets = offsets * spec.tile.feature_count + lanes[1]
        mask = mask & (lanes[1] < spec.tile.feature_count)
    return offsets, mask


@triton.jit
def load_rows(
    pointer: tl.tensor, at: tl.tuple, is_vector: tl.constexpr, spec: tl.constexpr
) -> tl.tensor:
    """Load at (rows, mask, lanes), with 0 where masked. 16-bit floats are widened to float32."""
    offsets, mask = _locate(at, is_vector, spec)
    if is_vector:
        values = tl.load(pointer + offsets, mask, other=0)
    else:
        values = load_per_lane(pointer + offsets, mask, 0)
    if values.dtype.primitive_bitwidth == 16:
        values = values.to(tl.float32)
    return values


@triton.jit
def load_vectors(pointer: tl.tensor, at: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    return load_rows(pointer, at, True, spec)


@triton.jit
def load_scalars(pointer: tl.tensor, at: tl.tuple, spec: tl.constexpr) -> tl.tensor:
    return load_rows(pointer, at, False, spec)


@triton.jit
def store_rows(pointer: tl.tensor, at: tl.tuple, values: tl.tensor, spec: tl.constexpr) -> None:
    """Store vectors or scalars, according to the shape of `values`."""
    offsets, mask = _locate(at, values.shape[1] > 1, spec)
    tl.store(pointer + offsets, values.to(pointer.dtype.element_ty), mask)
