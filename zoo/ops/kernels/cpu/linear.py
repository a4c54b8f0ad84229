"""Matrix products that skip zeros.

After ReLU and dropout most activations are zero, and so are most of their gradients. These
kernels keep a bit per entry of one factor, and add a row of the other for each bit that is set.
That takes one load per multiply-add, so it is nearly as fast per entry as a dense product.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, full, load, nonzero_bits, prefetch, store

_BITS = 64  # so many tiles stay in a first-level cache
_SMALL = 2**20  # multiply-adds below which XLA's product is quick enough
_BREAK_EVEN = 0.6  # the share of non-zeros at which XLA's product is as fast
_NARROWEST = 64  # a narrower tile is no faster
_MOST_PARTS = 32


def project(fixed: None, x: jax.Array, kernel: jax.Array) -> tuple[jax.Array]:
    """x @ kernel"""
    (n_rows, depth), width = x.shape, kernel.shape[1]
    if x.size * width < _SMALL:
        return (x @ kernel,)

    def skipping() -> jax.Array:
        tile = min(width, TILE)
        starts = (min(start, width - tile) for start in range(0, width, tile))
        tiles = jnp.concatenate([kernel[:, start : start + tile] for start in starts])
        out = jax.ShapeDtypeStruct((n_rows, width), x.dtype)
        chunks = ffi.chunks_for(x.size * width // 32)
        return ffi.call(_project, (tile, min(depth, _BITS)), (x, tiles), [out], chunks)[0]

    # A skipped zero would hide a NaN or an infinity in the kernel.
    worth_it = (_cost(x, width) < _BREAK_EVEN * depth * width) & jnp.isfinite(kernel).all()
    return (jax.lax.cond(worth_it, skipping, lambda: x @ kernel),)


def outer_sum(fixed: None, x: jax.Array, y: jax.Array) -> tuple[jax.Array]:
    """xᵀ y, skipping the zeros of whichever saves more. XLA's is slower even without zeros."""
    if max(x.size * y.shape[1], 32 * x.size, 32 * y.size) < _SMALL:  # XLA transposes for a column
        return (x.T @ y,)
    by_x = _cost(x, y.shape[1]) < _cost(y, x.shape[1])
    return (jax.lax.cond(by_x, lambda: _skipping_first(x, y), lambda: _skipping_first(y, x).T),)


def _cost(x: jax.Array, width: int) -> jax.Array:
    """Multiply-adds for each row of x, from a sample."""
    sample, tile = x[:: len(x) // 31 + 1], min(max(width, _NARROWEST), TILE)
    return (sample != 0).sum(dtype=jnp.float32) * (-(-width // tile) * tile / len(sample))


def _project(tile: int, span: int) -> Callable:
    def body(chunk: int, chunks: int, x: Any, tiles: Any, out: Any) -> None:
        depth, last = x.shape[1], len(x) * (chunk + 1) // chunks
        for block in range(len(x) * chunk // chunks, last, _BITS):
            for number in range(len(tiles) // depth):
                column = min(number * tile, out.shape[1] - tile)
                for wanted in range(0, depth, span):
                    start = min(wanted, depth - span)
                    rows = tiles[number * depth + wanted :]
                    for row in range(block, min(block + _BITS, last)):
                        if number == 0:
                            prefetch(x, row + _BITS, start, span)
                        if wanted == 0:
                            prefetch(out, row + 4, column, tile)
                        bits = nonzero_bits(load(x, row, start, span)) >> uint64(wanted - start)
                        total = load(out, row, column, tile) if wanted else full(x, 0, tile)
                        while bits:
                            k = trailing_zeros(bits)
                            total = total + x[uint64(row), uint64(wanted) + k] * load(
                                rows, k, 0, tile
                            )
                            bits &= bits - uint64(1)
                        store(out, row, column, total)

    return body


def _skipping_first(x: jax.Array, y: jax.Array) -> jax.Array:
    """Each part sums some rows. Parts depend on shapes alone, so threads do not change results."""
    (n_rows, height), width = x.shape, y.shape[1]
    tile = min(width, TILE)
    across = -(-width // tile)
    parts = min(max(n_rows // (8 * max(height, width)), 2), _MOST_PARTS)
    shapes = [
        jax.ShapeDtypeStruct((parts * across * height, tile), x.dtype),
        jax.ShapeDtypeStruct((parts * _BITS, tile), x.dtype),
        jax.ShapeDtypeStruct((parts, 2 * height), jnp.uint32),  # JAX may lack 64-bit integers
        jax.ShapeDtypeStruct((parts * across, tile), x.dtype),
    ]
    sums, _, _, zero_products = ffi.call(_outer_sum, (tile,), (x, y), shapes, parts)
    # As a product, since XLA's sum along a leading axis is ten times slower.
    total = jnp.ones(parts, x.dtype) @ sums.reshape(parts, -1)
    # 0 × y, which is NaN in each column where a skipped product would have been.
    skipped = zero_products.reshape(parts, across, 1, tile).sum(0)
    *whole, last = total.reshape(across, height, tile) + skipped
    return jnp.concatenate([*whole, last[:, across * tile - width :]], axis=1)


def _outer_sum(tile: int) -> Callable:
    def body(
        chunk: int, chunks: int, x: Any, y: Any, parts: Any, copies: Any, words: Any,
        zero_products: Any,
    ) -> None:  # fmt: skip
        size, height, last = len(parts) // chunks, x.shape[1], len(x) * (chunk + 1) // chunks
        sums, masks = parts[chunk * size : (chunk + 1) * size], words[chunk].view(np.uint64)
        rows = copies[chunk * _BITS :]  # side by side, they do not evict each other from the cache
        for at in range(size):
            store(sums, at, 0, full(x, 0, tile))
        first_tile = chunk * (size // height)
        for number in range(size // height):
            store(zero_products, first_tile + number, 0, full(x, 0, tile))
        for block in range(len(x) * chunk // chunks, last, _BITS):
            factors = x[block : min(block + _BITS, last)]
            for i in range(height):
                masks[i] = 0
            for k in range(len(factors)):
                for i in range(height):
                    masks[i] |= uint64(factors[k, i] != 0) << uint64(k)
            for number in range(size // height):
                column = min(number * tile, y.shape[1] - tile)
                zeros = load(zero_products, first_tile + number, 0, tile)
                for k in range(len(factors)):
                    row = load(y, block + k, column, tile)
                    store(rows, k, 0, row)
                    zeros = zeros + zeros * row  # stays 0 while every row is finite
                store(zero_products, first_tile + number, 0, zeros)
                for i in range(height):
                    if i < _BITS:  # the next block arrives while this one is summed
                        prefetch(y, block + _BITS + i, column, tile)
                    if number == 0:
                        prefetch(x, block + _BITS, i * _BITS, _BITS)
                    bits, total = masks[i], load(sums, number * height + i, 0, tile)
                    while bits:
                        bit = trailing_zeros(bits)
                        total = total + factors[bit, i] * load(rows, bit, 0, tile)
                        bits &= bits - uint64(1)
                    store(sums, number * height + i, 0, total)

    return body
