"""Softmax over each receiver's edges, alone and fused with GAT's scores and sum.

The fused pair keeps two numbers per node and head, the largest logit and the reciprocal of the
softmax's denominator, and rebuilds the weights from them on the way back.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import exp, fold, full, load, prefetch, spread, store, where
from zoo.ops.kernels.cpu.products import flat, weighted_sum
from zoo.ops.kernels.cpu.sort import ahead, places
from zoo.ops.kernels.cpu.threads import share
from zoo.ops.kernels.protocols import IndexedEdges


def softmax(adjacency: IndexedEdges, logits: jax.Array) -> tuple[jax.Array]:
    (weights,) = ffi.call(
        _softmax,
        (min(logits.shape[1], 16),),
        (adjacency.by_receiver.starts, adjacency.by_receiver.edges, logits),
        [logits],
        ffi.chunks_for(8 * logits.size),
    )
    return (jnp.where(adjacency.present[:, None], weights, 0),)


def _softmax(group: int) -> Callable:
    def body(chunk: int, chunks: int, starts: Any, edges: Any, logits: Any, out: Any) -> None:
        first, last = share(starts, chunk, chunks)
        for row in range(first, last):
            for start in range(0, logits.shape[1], group):
                head = min(start, logits.shape[1] - group)
                top, total = full(logits, -math.inf, group), full(logits, 0, group)
                for place in places(starts, row, edges):
                    prefetch(logits, ahead(edges, place), head, group)
                    logit = load(logits, edges[place], head, group)
                    top = where(logit > top, logit, top)
                top = where(top == -math.inf, 0, top)
                for place in places(starts, row, edges):
                    weight = exp(load(logits, edges[place], head, group) - top)
                    store(out, edges[place], head, weight)
                    total = total + weight
                scale = where(total == 0, 0, 1 / total)
                for place in places(starts, row, edges):
                    store(out, edges[place], head, load(out, edges[place], head, group) * scale)

    return body


def attend(
    fixed: tuple[IndexedEdges, jax.Array | None],
    sent: jax.Array,
    received: jax.Array,
    values: jax.Array,
    *,
    slope: float,
    gain: float,
) -> tuple[jax.Array, ...]:
    adjacency, kept = fixed
    _, heads, features = values.shape
    out, top, scale = ffi.call(
        _attend,
        (heads, features, slope),
        (*adjacency.by_receiver, kept, jnp.full(1, gain, sent.dtype), sent, received, flat(values)),
        [jax.ShapeDtypeStruct((len(received), heads * features), values.dtype), received, received],
        ffi.chunks_for(adjacency.n_edges * (heads * features + 32)),
    )
    return out.reshape(-1, heads, features), top, scale


def _attend(heads: int, features: int, slope: float) -> Callable:
    width = heads * features

    def body(
        chunk: int, chunks: int, starts: Any, senders: Any, edges: Any, kept: Any, gain: Any,
        sent: Any, received: Any, values: Any, out: Any, tops: Any, scales: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        for i in range(first, last):
            own = load(received, i, 0, heads)
            top = full(sent, -math.inf, heads)
            for place in places(starts, i, senders):
                score = load(sent, senders[place], 0, heads) + own
                logit = where(score > 0, score, slope * score)
                top = where(logit > top, logit, top)
            top = where(top == -math.inf, 0, top)

            total, weighted = full(sent, 0, heads), full(values, 0, width)
            for place in places(starts, i, senders):
                prefetch(values, ahead(senders, place), 0, width)
                prefetch(sent, ahead(senders, place), 0, heads)
                score = load(sent, senders[place], 0, heads) + own
                weight = exp(where(score > 0, score, slope * score) - top)
                total = total + weight
                if kept is not None:
                    weight = where(load(kept, edges[place], 0, heads) > 0, gain[0] * weight, 0)
                value = load(values, senders[place], 0, width)
                weighted = weighted + spread(weight, features) * value
            scale = where(total == 0, 0, 1 / total)
            store(out, i, 0, weighted * spread(scale, features))
            store(tops, i, 0, top)
            store(scales, i, 0, scale)

    return body


def attend_cotangent(
    fixed: tuple[tuple[IndexedEdges, jax.Array | None], tuple[jax.Array, ...]],
    sent: jax.Array,
    received: jax.Array,
    values: jax.Array,
    d_out: jax.Array,
    *,
    slope: float,
    gain: float,
) -> tuple[jax.Array, ...]:
    (adjacency, kept), (out, top, scale) = fixed
    _, heads, features = values.shape
    # All that an edge needs from its receiver, side by side, so that it is one fetch.
    (receivers,) = ffi.call(
        _summarise,
        (heads, features),
        (received, top, scale, flat(out), flat(d_out)),
        [jax.ShapeDtypeStruct((len(received), 4 * heads), values.dtype)],
        ffi.chunks_for(2 * out.size),
    )
    d_sent, d_values, d_scores = ffi.call(
        _attend_back,
        (heads, features, slope),
        (
            *adjacency.by_sender,
            kept,
            jnp.full(1, gain, sent.dtype),
            sent,
            flat(values),
            receivers,
            flat(d_out),
        ),
        [sent, flat(values), jax.ShapeDtypeStruct((adjacency.n_edges, heads), values.dtype)],
        ffi.chunks_for(adjacency.n_edges * (heads * features + 32)),
    )
    (d_received,) = weighted_sum(adjacency.incidence, d_scores[:, None])
    return d_sent, d_received[:, 0], d_values.reshape(values.shape)


def _summarise(heads: int, features: int) -> Callable:
    width = heads * features

    def body(
        chunk: int, chunks: int, received: Any, tops: Any, scales: Any, out: Any, d_out: Any,
        summary: Any,
    ) -> None:  # fmt: skip
        for i in range(len(out) * chunk // chunks, len(out) * (chunk + 1) // chunks):
            expected = fold(load(out, i, 0, width) * load(d_out, i, 0, width), features)
            store(summary, i, 0, load(received, i, 0, heads))
            store(summary, i, heads, load(tops, i, 0, heads))
            store(summary, i, 2 * heads, load(scales, i, 0, heads))
            store(summary, i, 3 * heads, expected)

    return body


def _attend_back(heads: int, features: int, slope: float) -> Callable:
    """One pass by sender gives every gradient but the receivers', which sum `d_scores`."""
    width, summary_width = heads * features, 4 * heads

    def body(
        chunk: int, chunks: int, starts: Any, receivers: Any, edges: Any, kept: Any, gain: Any,
        sent: Any, values: Any, summary: Any, d_out: Any, d_sent: Any, d_values: Any, d_scores: Any,
    ) -> None:  # fmt: skip
        first, last = share(starts, chunk, chunks)
        for j in range(first, last):
            own = load(sent, j, 0, heads)
            d_own, d_value = full(sent, 0, heads), full(values, 0, width)
            for place in places(starts, j, receivers):
                prefetch(d_out, ahead(receivers, place), 0, width)
                prefetch(summary, ahead(receivers, place), 0, summary_width)
                prefetch(d_scores, ahead(edges, place), 0, heads)
                i = receivers[place]
                score = load(summary, i, 0, heads) + own
                logit = where(score > 0, score, slope * score)
                weight = exp(logit - load(summary, i, heads, heads))
                weight = used = weight * load(summary, i, 2 * heads, heads)
                if kept is not None:
                    prefetch(kept, ahead(edges, place), 0, heads)
                    used = where(load(kept, edges[place], 0, heads) > 0, gain[0] * weight, 0)
                d_row = load(d_out, i, 0, width)
                d_value = d_value + spread(used, features) * d_row
                d_used = fold(d_row * load(values, j, 0, width), features)
                d_logit = used * d_used - weight * load(summary, i, 3 * heads, heads)
                d_score = where(score > 0, d_logit, slope * d_logit)
                d_own = d_own + d_score
                store(d_scores, edges[place], 0, d_score)
            store(d_sent, j, 0, d_own)
            store(d_values, j, 0, d_value)

    return body
