"""Sums, maxima and dot products over edges, a row at a time. None makes an edges × width array."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, fold, full, load, prefetch, spread, store, where
from zoo.ops.kernels.cpu.sort import ahead, places
from zoo.ops.kernels.cpu.threads import share
from zoo.ops.kernels.protocols import IndexedEdges

_IN_CACHE = 2**17  # numbers, which it costs more to fetch ahead than to wait for


def flat(x: jax.Array) -> jax.Array:
    return x.reshape(len(x), -1)


def weighted_sum(adjacency: IndexedEdges, x: jax.Array, *weights: jax.Array) -> tuple[jax.Array]:
    if x.dtype == jnp.bfloat16:
        return (weighted_sum(adjacency, x.astype(jnp.float32), *weights)[0].astype(x.dtype),)
    _, heads, features = x.shape
    tile = min(features, TILE)
    (out,) = ffi.call(
        _sum,
        (min(heads, TILE // tile), tile),
        (*adjacency.by_receiver, flat(x), weights[0] if weights else None),
        [jax.ShapeDtypeStruct((adjacency.n_receivers, heads * features), x.dtype)],
        ffi.chunks_for((adjacency.n_edges + adjacency.n_receivers) * max(heads * features, 8)),
    )
    return (out.reshape(-1, heads, features),)


def _sum(group: int, tile: int) -> Callable:
    """Sums `group` heads of `tile` features in each pass over a row's neighbours.

    A pass that would overrun the row moves back instead, and writes some columns twice.
    """
    count = group * tile

    def body(
        chunk: int, chunks: int, starts: Any, neighbours: Any, edges: Any, x: Any, weights: Any,
        out: Any,
    ) -> None:  # fmt: skip
        heads = 1 if weights is None else weights.shape[1]
        features = x.shape[1] // heads
        (first, last), is_far = share(starts, chunk, chunks), x.size > _IN_CACHE
        for row in range(first, last):
            for head_start in range(0, heads, group):
                head = min(head_start, heads - group)
                for start in range(0, features, tile):
                    column = head * features + min(start, features - tile)
                    total = full(x, 0, count)
                    for place in places(starts, row, neighbours):
                        if count >= 16 and is_far:
                            prefetch(x, ahead(neighbours, place), column, count)
                        if uint64(neighbours[place]) >= uint64(len(x)):
                            continue
                        term = load(x, neighbours[place], column, count)
                        if weights is not None:
                            term = term * spread(load(weights, edges[place], head, group), tile)
                        total = total + term
                    store(out, row, column, total)

    return body


def argmax(operands: tuple[IndexedEdges, jax.Array, jax.Array | None]) -> tuple[jax.Array]:
    adjacency, x, weights = operands
    (winners,) = ffi.call(
        _argmax,
        (min(x.shape[1], TILE // 2),),
        (*adjacency.by_receiver, x, None if weights is None else weights[:, None]),
        [jax.ShapeDtypeStruct((adjacency.n_receivers, x.shape[1]), jnp.int32)],
        ffi.chunks_for((adjacency.n_edges + adjacency.n_receivers) * x.shape[1]),
    )
    return (winners,)


def _argmax(tile: int) -> Callable:
    def body(
        chunk: int, chunks: int, starts: Any, neighbours: Any, edges: Any, x: Any, weights: Any,
        winners: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        for row in range(first, last):
            for start in range(0, x.shape[1], tile):
                column = min(start, x.shape[1] - tile)
                best, winner = full(x, -math.inf, tile), full(winners, len(edges), tile)
                for place in places(starts, row, neighbours):
                    prefetch(x, ahead(neighbours, place), column, tile)
                    value = load(x, neighbours[place], column, tile)
                    if weights is not None:
                        value = value * spread(load(weights, edges[place], 0, 1), tile)
                    value = where(value == value, value, math.inf)  # a NaN wins, and so shows
                    winner = where(value > best, edges[place], winner)
                    best = where(value > best, value, best)
                store(winners, row, column, winner)

    return body


def edge_dot(adjacency: IndexedEdges, sent: jax.Array, received: jax.Array) -> tuple[jax.Array]:
    if sent.dtype == jnp.bfloat16:
        return edge_dot(adjacency, sent.astype(jnp.float32), received.astype(jnp.float32))
    _, heads, features = sent.shape
    tile = min(features, TILE)
    (out,) = ffi.call(
        _dot,
        (min(heads, TILE // tile), tile, features % tile),
        (adjacency.senders, adjacency.receivers, flat(sent), flat(received)),
        [jax.ShapeDtypeStruct((adjacency.n_edges, heads), sent.dtype)],
        ffi.chunks_for(adjacency.n_edges * max(heads * features, 8)),
    )
    return (out,)


def _dot(group: int, tile: int, remainder: int) -> Callable:
    count, rest = group * tile, max(remainder, 1)

    def body(
        chunk: int, chunks: int, senders: Any, receivers: Any, sent: Any, received: Any, out: Any
    ) -> None:
        n_edges, heads = out.shape
        features = sent.shape[1] // heads
        for edge in range(n_edges * chunk // chunks, n_edges * (chunk + 1) // chunks):
            j, i = senders[edge], receivers[edge]
            present = uint64(j) < uint64(len(sent))
            for head_start in range(0, heads, group):
                head = min(head_start, heads - group)
                start, end = head * features, (head + 1) * features - remainder
                products = full(sent, 0, count)
                for column in range(start, end, tile):
                    prefetch(sent, ahead(senders, uint64(edge)), column, count)
                    prefetch(received, ahead(receivers, uint64(edge)), column, count)
                    term = load(sent, j, column, count) * load(received, i, column, count)
                    products = products + term
                dots = fold(products, tile)
                if remainder:
                    tail = fold(load(sent, j, end, rest) * load(received, i, end, rest), rest)
                    dots = dots + spread(tail, group)
                store(out, edge, head, dots if present else full(out, 0, group))

    return body
