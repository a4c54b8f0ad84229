"""Sums of moduli of differences: TransE's distance on reals, and RotatE's on complex numbers."""

from collections.abc import Callable
from typing import Any

import jax
from numba import uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import (
    REGISTER,
    absolute,
    fold,
    full,
    load,
    prefetch,
    sqrt,
    store,
    where,
)
from zoo.ops.kernels.cpu.sort import ahead, places
from zoo.ops.kernels.cpu.threads import share
from zoo.ops.kernels.protocols import IndexedEdges

_ENTRIES_IN_CACHE = 4096  # of the entities that all of a chunk's queries meet in turn


def edge_distances(
    edges: IndexedEdges, sent: jax.Array, received: jax.Array, *, is_complex: bool
) -> tuple[jax.Array]:
    out = jax.ShapeDtypeStruct((edges.n_edges, 1), sent.dtype)
    operands = (edges.senders, edges.receivers, sent, received)
    chunks = ffi.chunks_for(edges.n_edges * sent.shape[1])
    return (ffi.call(_along_edges, _constants(sent, is_complex), operands, [out], chunks)[0][:, 0],)


def edge_distances_cotangent(
    known: Any, sent: jax.Array, received: jax.Array, d_out: jax.Array, *, is_complex: bool
) -> tuple[jax.Array, ...]:
    """A distance is symmetric, so one kernel serves both ends."""
    edges, constants = known[0], _constants(sent, is_complex)[:3]
    sides = ((edges.by_sender, sent, received), (edges.by_receiver, received, sent))
    chunks = ffi.chunks_for(edges.n_edges * sent.shape[1])
    return tuple(
        ffi.call(_slopes, constants, (*rows, own, other, d_out), [own], chunks)[0]
        for rows, own, other in sides
    )


def all_distances(
    _: None, queries: jax.Array, entities: jax.Array, *, is_complex: bool
) -> tuple[jax.Array, ...]:
    out = jax.ShapeDtypeStruct((len(queries), len(entities)), queries.dtype)
    constants, chunks = _constants(queries, is_complex), ffi.chunks_for(out.size * 4)
    return tuple(ffi.call(_all_pairs, constants, (queries, entities), [out], chunks))


def _constants(x: jax.Array, is_complex: bool) -> tuple[int, int, int, int]:
    """How many numbers a row has, where their imaginary parts start, a tile, and what is left."""
    count = x.shape[1] // (1 + is_complex)
    tile = min(count, (2 if is_complex else 4) * REGISTER)
    return count, count * is_complex, tile, count % tile


def _distance(count: int, offset: int, tile: int, remainder: int) -> Callable:
    def moduli_of(width: int) -> Callable:
        def moduli(x: Any, i: int, y: Any, j: int, column: int) -> Any:
            real = load(x, i, column, width) - load(y, j, column, width)
            if not offset:
                return absolute(real)
            imaginary = load(x, i, offset + column, width) - load(y, j, offset + column, width)
            return sqrt(real * real + imaginary * imaginary)

        moduli.__qualname__ += f"_{offset}_{width}"  # variants must not share a linker symbol
        return register_jitable(forceinline=True)(moduli)

    rest = max(remainder, 1)
    whole, last = moduli_of(tile), moduli_of(rest)

    def distance(x: Any, i: int, y: Any, j: int) -> Any:
        total = full(x, 0, tile)
        for column in range(0, count - remainder, tile):
            total = total + whole(x, i, y, j, column)
        found = fold(total, tile)
        return found + fold(last(x, i, y, j, count - rest), rest) if remainder else found

    distance.__qualname__ += f"_{count}_{offset}"
    return register_jitable(forceinline=True)(distance)


def _along_edges(count: int, offset: int, tile: int, remainder: int) -> Callable:
    distance, width = _distance(count, offset, tile, remainder), min(count + offset, 256)

    def body(
        chunk: int, chunks: int, senders: Any, receivers: Any, sent: Any, received: Any, out: Any
    ) -> None:
        for edge in range(len(out) * chunk // chunks, len(out) * (chunk + 1) // chunks):
            prefetch(sent, ahead(senders, uint64(edge)), 0, width)
            found = distance(sent, senders[edge], received, receivers[edge])
            present = uint64(senders[edge]) < uint64(len(sent))
            store(out, edge, 0, found if present else full(out, 0, 1))

    return body


def _all_pairs(count: int, offset: int, tile: int, remainder: int) -> Callable:
    distance = _distance(count, offset, tile, remainder)
    block = _ENTRIES_IN_CACHE // (count + offset) + 1

    def body(chunk: int, chunks: int, queries: Any, entities: Any, out: Any) -> None:
        last = len(entities) * (chunk + 1) // chunks
        for first in range(len(entities) * chunk // chunks, last, block):
            for row in range(len(queries)):
                for entity in range(first, min(first + block, last)):
                    store(out, row, entity, distance(queries, row, entities, entity))

    return body


def _slopes(count: int, offset: int, tile: int) -> Callable:
    """Σ weight · (own − other) / |own − other| over each row's edges."""

    def body(
        chunk: int, chunks: int, starts: Any, neighbours: Any, edges: Any, own: Any, other: Any,
        weights: Any, out: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        for row in range(first, last):
            for start in range(0, count, tile):
                column = min(start, count - tile)
                a, b = load(own, row, column, tile), load(own, row, offset + column, tile)
                d_real = d_imaginary = full(own, 0, tile)
                for place in places(starts, row, neighbours):
                    weight, j = weights[uint64(edges[place])], neighbours[place]
                    prefetch(other, ahead(neighbours, place), column, tile)
                    real = a - load(other, j, column, tile)
                    if offset:
                        prefetch(other, ahead(neighbours, place), offset + column, tile)
                        imaginary = b - load(other, j, offset + column, tile)
                        squares = real * real + imaginary * imaginary
                        scale = where(squares == 0, 0, weight / sqrt(squares))
                        d_real, d_imaginary = d_real + scale * real, d_imaginary + scale * imaginary
                    else:
                        signed = where(real > 0, full(own, weight, tile), -weight)
                        d_real = d_real + where(real == 0, 0, signed)
                if offset:
                    store(out, row, offset + column, d_imaginary)
                store(out, row, column, d_real)

    return body
