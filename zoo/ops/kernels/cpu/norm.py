"""Batch norm: one pass over the nodes for its statistics, and one for those of its gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, full, load, store


def batch_norm(
    mask: jax.Array | None, x: jax.Array, scale: jax.Array, bias: jax.Array, *, epsilon: float
) -> tuple[jax.Array, ...]:
    # Sums around the mean of a sample, which is near enough for the squares not to cancel.
    if mask is None:
        centre = x[:: len(x) // 64 + 1].mean(0)
    else:  # the first real row stands in for padding, which could be all of a sample
        rows = jnp.arange(0, len(x), len(x) // 16 + 1)
        centre = x[jnp.where(mask[rows], rows, mask.argmax())].mean(0) * mask.any()
    first, second = (total / _count(mask, x) for total in _sums(mask, None, x, centre))
    mean, var = centre + first, jnp.maximum(second - first * first, 0)
    return (x - mean[None]) * (scale * jax.lax.rsqrt(var + epsilon))[None] + bias[None], mean, var


def batch_norm_cotangent(
    known: Any, x: jax.Array, scale: jax.Array, _: jax.Array, d_y: jax.Array, *, epsilon: float
) -> tuple[jax.Array, ...]:
    mask, (_, mean, var) = known
    root = jax.lax.rsqrt(var + epsilon)
    d_bias, moment = _sums(None, d_y, x, mean)
    shared = (d_bias[None] + (x - mean[None]) * (moment * root * root)[None]) / _count(mask, x)
    shared = shared if mask is None else jnp.where(mask[:, None], shared, 0)
    return (d_y - shared) * (scale * root)[None], moment * root, d_bias


def _count(mask: jax.Array | None, x: jax.Array) -> Any:
    return len(x) if mask is None else jnp.maximum(mask.sum(dtype=x.dtype), 1)


def _sums(
    mask: jax.Array | None, a: jax.Array | None, x: jax.Array, centre: jax.Array
) -> list[jax.Array]:
    """Σ a and Σ a (x − centre) over the unmasked rows. Without an `a`, it is x − centre."""
    chunks = ffi.chunks_for(x.size)
    part = jax.ShapeDtypeStruct((chunks, x.shape[1]), x.dtype)
    operands = (mask, a, x, centre[None])
    parts = ffi.call(_column_sums, (min(x.shape[1], TILE // 2),), operands, [part, part], chunks)
    return [each.sum(0) for each in parts]


def _column_sums(tile: int) -> Callable:
    def body(
        chunk: int, chunks: int, mask: Any, a: Any, x: Any, centre: Any, firsts: Any, seconds: Any
    ) -> None:
        for start in range(0, x.shape[1], tile):
            column = min(start, x.shape[1] - tile)
            first = second = full(x, 0, tile)
            for row in range(len(x) * chunk // chunks, len(x) * (chunk + 1) // chunks):
                if mask is not None and not mask[row]:
                    continue
                centred = load(x, row, column, tile) - load(centre, 0, column, tile)
                factor = centred if a is None else load(a, row, column, tile)
                first, second = first + factor, second + factor * centred
            store(firsts, chunk, column, first)
            store(seconds, chunk, column, second)

    return body
