"""Dense products on each segment's run of rows, block by block of their columns."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.products import flat
from zoo.ops.kernels.cpu.tiles import COLUMNS, tile_product

_ROWS_IN_CACHE = 48
_MOST_PARTS = 16


def segment_project(starts: jax.Array, x: jax.Array, matrices: jax.Array) -> tuple[jax.Array]:
    n_segments, blocks, height, width = matrices.shape
    side_by_side = matrices.swapaxes(1, 2).reshape(n_segments, height, blocks * width)
    out = jax.ShapeDtypeStruct((len(x), blocks * width), x.dtype)
    operands, chunks = (starts, flat(x), side_by_side), ffi.chunks_for(x.size * width // 16)
    (rows,) = ffi.call(_products, _tiles(width), operands, [out], chunks)
    return (rows.reshape(len(x), blocks, width),)


def segment_outer(starts: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array]:
    """Chunks hold equal numbers of rows. A segment that two share is summed in parts."""
    (_, blocks, height), width, n_segments = x.shape, y.shape[2], len(starts) - 1
    chunks = min(ffi.chunks_for(x.size * width // 16), _MOST_PARTS)
    shapes = [
        jax.ShapeDtypeStruct((n, height, blocks * width), x.dtype) for n in (n_segments, chunks)
    ]
    operands = (starts, flat(x), flat(y))
    sums, parts = ffi.call(_outer_products, _tiles(width), operands, shapes, chunks)
    if chunks > 1:
        firsts = jnp.asarray([len(x) * chunk // chunks for chunk in range(chunks)])
        sums = sums.at[(starts[None, 1:-1] <= firsts[:, None]).sum(1)].add(parts)
    return (sums.reshape(n_segments, height, blocks, width).swapaxes(1, 2),)


def _tiles(width: int) -> tuple[int, int]:
    return min(width, COLUMNS), width % min(width, COLUMNS)


def _block_products(tile: int, remainder: int, outer: bool) -> Callable:
    whole, last = tile_product(tile), tile_product(max(remainder, 1))

    def multiply(x: Any, y: Any, out: Any, height: int) -> None:
        """out = x @ y or, if `outer`, out += xᵀ y, with `height` columns of x to each block."""
        blocks = x.shape[1] // height
        width = out.shape[1] // blocks
        for block in range(blocks):
            own = x[:, block * height : (block + 1) * height]
            own, end = own.T if outer else own, (block + 1) * width - remainder
            for column in range(block * width, end, tile):
                whole(own, y, out, column, outer)
            if remainder:
                last(own, y, out, end, outer)

    multiply.__qualname__ += f"_{tile}_{remainder}_{outer}"  # variants must not share a symbol
    return register_jitable(forceinline=True)(multiply)


def _products(tile: int, remainder: int) -> Callable:
    multiply = _block_products(tile, remainder, False)

    def body(chunk: int, chunks: int, starts: Any, x: Any, matrices: Any, out: Any) -> None:
        low, high = len(x) * chunk // chunks, len(x) * (chunk + 1) // chunks
        for segment in range(len(matrices)):
            end = min(starts[segment + 1], high)
            for first in range(max(starts[segment], low), end, _ROWS_IN_CACHE):
                rows = slice(first, min(first + _ROWS_IN_CACHE, end))
                multiply(x[rows], matrices[segment], out[rows], matrices.shape[1])

    return body


def _outer_products(tile: int, remainder: int) -> Callable:
    multiply = _block_products(tile, remainder, True)

    def body(chunk: int, chunks: int, starts: Any, x: Any, y: Any, sums: Any, parts: Any) -> None:
        """A chunk owns the segments that start in it, and `parts[chunk]` for the one before."""
        low, high = len(x) * chunk // chunks, len(x) * (chunk + 1) // chunks
        parts[chunk] = 0
        for segment in range(len(sums)):
            start, end = starts[segment], min(starts[segment + 1], high)
            if low <= start and (start < high or chunk == chunks - 1):
                sums[segment] = 0
            out = sums[segment] if low <= start else parts[chunk]
            for first in range(max(start, low), end, _ROWS_IN_CACHE):
                rows = slice(first, min(first + _ROWS_IN_CACHE, end))
                multiply(x[rows], y[rows], out, len(out))

    return body
