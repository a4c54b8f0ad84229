"""GINE's sum of ReLU(xⱼ + an affine map of the edge's codes), without a row per edge.

The map is applied edge by edge, and skips the zeros of one-hot codes.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, full, load, nonzero_bits, prefetch, store, where
from zoo.ops.kernels.cpu.sort import ahead, places
from zoo.ops.kernels.cpu.threads import share
from zoo.ops.kernels.protocols import IndexedEdges


def rectified(edges: IndexedEdges, x: jax.Array, codes: jax.Array, affine: jax.Array) -> Any:
    out = jax.ShapeDtypeStruct((edges.n_receivers, x.shape[1]), x.dtype)
    operands, chunks = (*edges.by_receiver, x, codes, affine), _chunks(edges, x)
    return tuple(ffi.call(_rectified, _constants(x, codes), operands, [out], chunks))


def rectified_cotangent(
    known: Any, x: jax.Array, codes: jax.Array, affine: jax.Array, d_out: jax.Array
) -> tuple[jax.Array, ...]:
    edges, chunks = known[0], _chunks(known[0], x)
    parts = jax.ShapeDtypeStruct((chunks * len(affine), x.shape[1]), x.dtype)
    operands = (*edges.by_sender, x, codes, affine, d_out)
    d_x, d_parts = ffi.call(_rectified_back, _constants(x, codes), operands, [x, parts], chunks)
    # XLA drops this unless the codes are learned.
    active = edges.present[:, None] & (x[edges.senders] + codes @ affine[:-1] + affine[-1:] > 0)
    d_codes = jnp.where(active, d_out[edges.receivers], 0) @ affine[:-1].T
    return d_x, d_codes, d_parts.reshape(chunks, *affine.shape).sum(0)


def _constants(x: jax.Array, codes: jax.Array) -> tuple[int, int]:
    return min(x.shape[1], TILE // 2), min(codes.shape[1], 32)


def _chunks(edges: IndexedEdges, x: jax.Array) -> int:
    return min(ffi.chunks_for(2 * edges.n_edges * x.shape[1]), 64)


def _rectified(tile: int, span: int) -> Callable:
    shift, _ = _affine(tile, span)

    def body(
        chunk: int, chunks: int, starts: Any, senders: Any, edges: Any, x: Any, codes: Any,
        affine: Any, out: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        for row in range(first, last):
            for start in range(0, x.shape[1], tile):
                column, total = min(start, x.shape[1] - tile), full(x, 0, tile)
                for place in places(starts, row, senders):
                    prefetch(x, ahead(senders, place), column, tile)
                    message = load(x, senders[place], column, tile)
                    message = shift(message, codes, edges[place], affine, column)
                    total = total + where(0 > message, 0, message)  # noqa: SIM300
                store(out, row, column, total)

    return body


def _rectified_back(tile: int, span: int) -> Callable:
    shift, add_gradient = _affine(tile, span)

    def body(
        chunk: int, chunks: int, starts: Any, receivers: Any, edges: Any, x: Any, codes: Any,
        affine: Any, d_out: Any, d_x: Any, parts: Any,
    ) -> None:  # fmt: skip
        (first, last), d_affine = share(starts, chunk, chunks), parts[chunk * len(affine) :]
        for start in range(0, x.shape[1], tile):
            column, d_bias = min(start, x.shape[1] - tile), full(x, 0, tile)
            for code in range(len(affine)):
                store(d_affine, code, column, d_bias)
            for row in range(first, last):
                total = full(x, 0, tile)
                for place in places(starts, row, receivers):
                    prefetch(d_out, ahead(receivers, place), column, tile)
                    message = shift(load(x, row, column, tile), codes, edges[place], affine, column)
                    d_message = where(message > 0, load(d_out, receivers[place], column, tile), 0)
                    add_gradient(d_message, codes, edges[place], d_affine, column)
                    total = total + d_message
                store(d_x, row, column, total)
                d_bias = d_bias + total
            store(d_affine, len(affine) - 1, column, d_bias)

    return body


def _affine(tile: int, span: int) -> tuple[Callable, Callable]:
    def used(codes: Any, edge: int, first: int) -> int:
        """A bit for each of the next `span` codes that is not zero."""
        start = min(first, codes.shape[1] - span)
        return nonzero_bits(load(codes, edge, start, span)) >> uint64(first - start)

    def shift(lanes: Any, codes: Any, edge: int, affine: Any, column: int) -> Any:
        lanes = lanes + load(affine, codes.shape[1], column, tile)
        for first in range(0, codes.shape[1], span):
            bits = used(codes, edge, first)
            while bits:
                code, bits = uint64(first) + trailing_zeros(bits), bits & (bits - uint64(1))
                lanes = lanes + codes[uint64(edge), code] * load(affine, code, column, tile)
        return lanes

    def add_gradient(lanes: Any, codes: Any, edge: int, sums: Any, column: int) -> None:
        for first in range(0, codes.shape[1], span):
            bits = used(codes, edge, first)
            while bits:
                code, bits = uint64(first) + trailing_zeros(bits), bits & (bits - uint64(1))
                term = codes[uint64(edge), code] * lanes
                store(sums, code, column, load(sums, code, column, tile) + term)

    for function in (used, shift, add_gradient):
        function.__qualname__ += f"_{tile}_{span}"  # variants must not share a linker symbol
        register_jitable(forceinline=True)(function)
    return shift, add_gradient
