"""GATv2's score per edge, a · LeakyReLU(sentⱼ + receivedᵢ), without a row per edge."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, fold, full, load, prefetch, spread, store, where
from zoo.ops.kernels.cpu.products import flat
from zoo.ops.kernels.cpu.sort import ahead, places
from zoo.ops.kernels.cpu.threads import share
from zoo.ops.kernels.protocols import IndexedEdges


def pair_scores(
    adjacency: IndexedEdges,
    sent: jax.Array,
    received: jax.Array,
    vector: jax.Array,
    *,
    slope: float,
) -> tuple[jax.Array]:
    (scores,) = ffi.call(
        _pair_scores,
        _constants(vector, slope),
        (adjacency.senders, adjacency.receivers, flat(sent), flat(received), flat(vector[None])),
        [jax.ShapeDtypeStruct((adjacency.n_edges, len(vector)), sent.dtype)],
        ffi.chunks_for(adjacency.n_edges * vector.size),
    )
    return (scores,)


def _pair_scores(group: int, features: int, slope: float) -> Callable:
    count = group * features

    def body(
        chunk: int, chunks: int, senders: Any, receivers: Any, sent: Any, received: Any,
        vector: Any, out: Any,
    ) -> None:  # fmt: skip
        n_edges, heads = out.shape
        for edge in range(n_edges * chunk // chunks, n_edges * (chunk + 1) // chunks):
            j, i = senders[edge], receivers[edge]
            for start in range(0, heads, group):
                head = min(start, heads - group)
                column = head * features
                prefetch(sent, ahead(senders, uint64(edge)), column, count)
                prefetch(received, ahead(receivers, uint64(edge)), column, count)
                pair = load(sent, j, column, count) + load(received, i, column, count)
                terms = where(pair > 0, pair, slope * pair) * load(vector, 0, column, count)
                present = uint64(j) < uint64(len(sent))
                store(out, edge, head, fold(terms, features) if present else full(out, 0, group))

    return body


def pair_scores_cotangent(
    known: Any, sent: jax.Array, received: jax.Array, vector: jax.Array, d_scores: jax.Array, *,
    slope: float,
) -> tuple[jax.Array, ...]:  # fmt: skip
    adjacency, _ = known
    chunks = ffi.chunks_for(adjacency.n_edges * vector.size)
    parts = jax.ShapeDtypeStruct((chunks, vector.size), vector.dtype)

    def one_side(rows: Any, own: jax.Array, other: jax.Array) -> tuple[jax.Array, jax.Array]:
        operands = (*rows, flat(own), flat(other), flat(vector[None]), d_scores)
        d_own, d_parts = ffi.call(
            _one_side, _constants(vector, slope), operands, [flat(own), parts], chunks
        )
        return d_own.reshape(own.shape), jnp.sum(d_parts, 0).reshape(vector.shape)

    d_sent, from_sent = one_side(adjacency.by_sender, sent, received)
    d_received, from_received = one_side(adjacency.by_receiver, received, sent)
    return d_sent, d_received, from_sent + from_received


def _one_side(group: int, features: int, slope: float) -> Callable:
    """LeakyReLU(x) is x times its own slope, so one sum per node serves both gradients."""
    count = group * features

    def body(
        chunk: int, chunks: int, starts: Any, neighbours: Any, edges: Any, own: Any, other: Any,
        vector: Any, d_scores: Any, d_own: Any, d_vector: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        heads = d_scores.shape[1]
        for start in range(0, heads, group):
            head = min(start, heads - group)
            column, d_part = head * features, full(own, 0, count)
            for row in range(first, last):
                here, total = load(own, row, column, count), full(own, 0, count)
                for place in places(starts, row, neighbours):
                    prefetch(other, ahead(neighbours, place), column, count)
                    prefetch(d_scores, ahead(edges, place), head, group)
                    pair = here + load(other, neighbours[place], column, count)
                    d_score = spread(load(d_scores, edges[place], head, group), features)
                    total = total + where(pair > 0, d_score, slope * d_score)
                store(d_own, row, column, total * load(vector, 0, column, count))
                d_part = d_part + total * here
            store(d_vector, chunk, column, d_part)

    return body


def _constants(vector: jax.Array, slope: float) -> tuple[int, int, float]:
    heads, features = vector.shape
    return min(heads, max(TILE // features, 1)), features, slope
