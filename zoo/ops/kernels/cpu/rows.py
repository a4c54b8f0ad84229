"""Layer norm and PairNorm: each row is read once on the way forward, and once on the way back."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import fold, full, load, spread, sqrt, store


def row_norm(_: None, x: jax.Array, *vectors: jax.Array, **options: Any) -> tuple[jax.Array]:
    operands, constants = (x, jnp.stack(vectors)), _constants(x, **options)
    return (ffi.call(_row_norm, constants, operands, [x], ffi.chunks_for(x.size))[0],)


def row_norm_cotangent(_: Any, x: jax.Array, *arrays: jax.Array, **options: Any) -> Any:
    (*vectors, d_y), chunks = arrays, ffi.chunks_for(x.size)
    parts = jax.ShapeDtypeStruct((3 * chunks, x.shape[1]), x.dtype)
    operands = (x, jnp.stack(vectors), d_y)
    d_x, d_parts = ffi.call(_row_gradient, _constants(x, **options), operands, (x, parts), chunks)
    return d_x, *d_parts.reshape(chunks, 3, -1).sum(0)


def _constants(x: jax.Array, centred: bool, share: float, epsilon: float) -> tuple[Any, ...]:
    return x.shape[1], centred, share, epsilon


def _row_norm(width: int, centred: bool, share: float, epsilon: float) -> Callable:
    def body(chunk: int, chunks: int, x: Any, vectors: Any, out: Any) -> None:
        for row in range(len(x) * chunk // chunks, len(x) * (chunk + 1) // chunks):
            c = load(x, row, 0, width) - load(vectors, 0, 0, width)
            if centred:
                c = c - spread(fold(c, width) / width, width)
            unit = c * spread(1 / sqrt(share * fold(c * c, width) + epsilon), width)
            store(out, row, 0, unit * load(vectors, 1, 0, width) + load(vectors, 2, 0, width))

    return body


def _row_gradient(width: int, centred: bool, share: float, epsilon: float) -> Callable:
    def body(chunk: int, chunks: int, x: Any, vectors: Any, d_y: Any, d_x: Any, parts: Any) -> None:
        d_shift = d_scale = d_bias = full(x, 0, width)
        for row in range(len(x) * chunk // chunks, len(x) * (chunk + 1) // chunks):
            c = load(x, row, 0, width) - load(vectors, 0, 0, width)
            if centred:
                c = c - spread(fold(c, width) / width, width)
            root = spread(1 / sqrt(share * fold(c * c, width) + epsilon), width)
            unit, d_out = c * root, load(d_y, row, 0, width)
            d_unit = d_out * load(vectors, 1, 0, width)
            d_c = root * (d_unit - unit * spread(share * fold(d_unit * unit, width), width))
            if centred:
                d_c = d_c - spread(fold(d_c, width) / width, width)
            store(d_x, row, 0, d_c)
            d_shift, d_scale, d_bias = d_shift - d_c, d_scale + d_out * unit, d_bias + d_out
        store(parts, 3 * chunk, 0, d_shift)
        store(parts, 3 * chunk + 1, 0, d_scale)
        store(parts, 3 * chunk + 2, 0, d_bias)

    return body
