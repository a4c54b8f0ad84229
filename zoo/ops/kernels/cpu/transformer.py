"""Attention between all nodes of a graph, a tile at a time (as in FlashAttention, Dao et al. 2022).

A block of nodes lies across the lanes: queries on the way forward, and keys on the way back. The
other side is read a number at a time, so every product is the same few multiply-adds.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import exp, full, load, store, where
from zoo.ops.kernels.cpu.tiles import COLUMNS, ROWS, tile_product

_BLOCK = COLUMNS  # nodes across the lanes
_TILE = 64  # nodes of the other side whose scores stay in the first-level cache
_LOWEST = -1e30  # finite, so that a tile without a visible key gives exp(-inf), not exp(NaN)
_FEWEST_CHUNKS = 8


def attend_all(
    fixed: Any, queries: jax.Array, keys: jax.Array, values: jax.Array, *, threshold: int,
    gain: float,
) -> tuple[jax.Array, jax.Array]:  # fmt: skip
    n_nodes, heads, _ = queries.shape
    across = _across(queries)
    chunks = ffi.chunks_for(n_nodes * queries.size // 16)
    by_block = jax.ShapeDtypeStruct((heads * -(-n_nodes // _BLOCK), _BLOCK), queries.dtype)
    scratch = jax.ShapeDtypeStruct((chunks * _TILE, _BLOCK), queries.dtype)
    operands = (*_pairing(fixed, threshold), across, _down(keys), _down(values))
    sums, *rest, _ = ffi.call(
        _attend_all, (), operands, [across, by_block, by_block, scratch], chunks
    )
    top, total = (each.reshape(heads, -1)[:, :n_nodes].T for each in rest)
    total = jnp.where(total == 0, 1, total)
    return _from_across(sums, queries.shape) * (gain / total)[..., None], top + jnp.log(total)


def _attend_all() -> Callable:
    product = tile_product(_BLOCK)

    def body(
        chunk: int, chunks: int, tags: Any, draws: Any, threshold: Any, queries: Any, keys: Any,
        values: Any, out: Any, tops: Any, totals: Any, scratch: Any,
    ) -> None:  # fmt: skip
        n_nodes, depth, scores = tags.shape[1], keys.shape[1], scratch[chunk * _TILE :]
        for block in range(chunk, len(tops), chunks):
            head, first = divmod(block * _BLOCK, n_nodes)
            sums, own = out[block * depth : (block + 1) * depth], load(tags, 1, first, _BLOCK)
            top, total = full(out, _LOWEST, _BLOCK), full(out, 0, _BLOCK)
            _clear(sums)
            low, high = _span(tags[0], first)
            for start in range(low, high, _TILE):
                count, row = min(_TILE, high - start), head * n_nodes + start
                product(keys[row : row + count], queries[block * depth :], scores, 0, False)
                before = top
                for at in range(count):
                    visible = own == tags[2, uint64(start + at)]
                    score = where(visible, load(scores, at, 0, _BLOCK), -math.inf)
                    top = where(score > top, score, top)
                    store(scores, at, 0, score)
                shrink = exp(before - top)
                total = total * shrink
                for at in range(depth):
                    store(sums, at, 0, load(sums, at, 0, _BLOCK) * shrink)
                for at in range(count):
                    weight = exp(load(scores, at, 0, _BLOCK) - top)
                    total = total + weight
                    if draws is not None:
                        other = draws[2 * head + 1, uint64(start + at)]
                        draw = load(draws, 2 * head, first, _BLOCK) * other
                        weight = where(draw > threshold[0], weight, 0)
                    store(scores, at, 0, weight)
                product(values[row : row + count].T, scores, sums, 0, True)
            store(tops, block, 0, top)
            store(totals, block, 0, total)

    return body


def attend_all_cotangent(
    known: Any, queries: jax.Array, keys: jax.Array, values: jax.Array, d_out: jax.Array, *,
    threshold: int, gain: float,
) -> tuple[jax.Array, ...]:  # fmt: skip
    fixed, (out, log_total) = known
    n_nodes, heads, features = queries.shape
    # Each chunk takes some keys of one head, and has a sum of its own for the queries' gradient.
    parts = -(-_FEWEST_CHUNKS // heads)
    notes = (_pad(each, _BLOCK).T for each in (log_total, (out * d_out).sum(-1)))
    down = [_down(each) for each in (queries, keys, d_out * gain)]
    across, (n_rows, depth) = [_across(keys), _across(values)], down[0].shape
    results: list[Any] = [
        jax.ShapeDtypeStruct((parts * n_rows, depth), queries.dtype),
        *across,
        jax.ShapeDtypeStruct((heads * parts * 2 * _TILE, _BLOCK), queries.dtype),
    ]
    operands = (*_pairing(fixed, threshold), *notes, *down, *across)
    d_queries, *others, _ = ffi.call(
        _attend_all_gradient, (depth,), operands, results, heads * parts
    )
    d_queries = d_queries.reshape(heads, parts, -1, depth).sum(1).swapaxes(0, 1)
    return d_queries[:n_nodes, :, :features], *(_from_across(d, queries.shape) for d in others)


def _attend_all_gradient(depth: int) -> Callable:
    product, narrow_product = tile_product(_BLOCK), tile_product(depth)

    def body(
        chunk: int, chunks: int, tags: Any, draws: Any, threshold: Any, log_totals: Any,
        expected: Any, queries: Any, keys: Any, d_out: Any, keys_across: Any, values_across: Any,
        d_queries: Any, d_keys: Any, d_values: Any, scratch: Any,
    ) -> None:  # fmt: skip
        n_nodes, parts = tags.shape[1], chunks // len(expected)
        head, part = divmod(chunk, parts)
        weights, d_scores = scratch[2 * chunk * _TILE :], scratch[(2 * chunk + 1) * _TILE :]
        _clear(d_queries[chunk * n_nodes : (chunk + 1) * n_nodes])
        for first in range(part * _BLOCK, n_nodes, parts * _BLOCK):
            block, own = (head * n_nodes + first) // _BLOCK * depth, load(tags, 1, first, _BLOCK)
            _clear(d_keys[block : block + depth])
            _clear(d_values[block : block + depth])
            low, high = _span(tags[0], first)
            for start in range(low, high, _TILE):
                count, row = min(_TILE, high - start), head * n_nodes + start
                asking, d_rows = queries[row : row + count], d_out[row : row + count]
                product(asking, keys_across[block:], weights, 0, False)
                product(d_rows, values_across[block:], d_scores, 0, False)
                for at in range(count):
                    node = uint64(start + at)
                    weight = exp(load(weights, at, 0, _BLOCK) - log_totals[uint64(head), node])
                    weight = used = where(own == tags[2, node], weight, 0)
                    if draws is not None:
                        draw = load(draws, 2 * head + 1, first, _BLOCK) * draws[2 * head, node]
                        used = where(draw > threshold[0], weight, 0)
                    d_used = load(d_scores, at, 0, _BLOCK)
                    store(d_scores, at, 0, used * d_used - weight * expected[uint64(head), node])
                    store(weights, at, 0, used)
                product(d_rows.T, weights, d_values[block:], 0, True)
                product(asking.T, d_scores, d_keys[block:], 0, True)
                sums = d_queries[chunk * n_nodes + start :]
                narrow_product(d_scores[:count], keys[head * n_nodes + first :], sums, 0, True)

    return body


@register_jitable
def _clear(matrix: Any) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0


@register_jitable
def _span(graphs: Any, first: int) -> tuple[int, int]:
    """A range that holds every graph with a node in this block."""
    low, high = first, first + _BLOCK
    while low > 0 and graphs[low - 1] == graphs[first]:
        low -= ROWS
    while high < len(graphs) and graphs[high] == graphs[first + _BLOCK - 1]:
        high += ROWS
    return low, high


def _pairing(fixed: Any, threshold: int) -> tuple[jax.Array, jax.Array | None, jax.Array]:
    """Each node's graph, then two tags that are equal just for real nodes of one graph."""
    graphs, real, draws = fixed
    graphs, real = _pad(graphs, _BLOCK, "edge"), _pad(real, _BLOCK)
    tags = jnp.stack([graphs, jnp.where(real, graphs, -1), jnp.where(real, graphs, -2)])
    draws = None if draws is None else _pad(draws, _BLOCK).T.reshape(-1, len(graphs))
    return tags, draws, jnp.full(1, threshold, jnp.int32)


def _pad(x: jax.Array, multiple: int, mode: str = "constant", axis: int = 0) -> jax.Array:
    return jnp.pad(x, [(0, -n % multiple * (i == axis)) for i, n in enumerate(x.shape)], mode)


def _down(x: jax.Array) -> jax.Array:
    """(head · node, feature)"""
    x = _pad(_pad(x, _BLOCK), ROWS, axis=2)
    return x.swapaxes(0, 1).reshape(-1, x.shape[2])


def _across(x: jax.Array) -> jax.Array:
    """(head · block · feature, node of the block)"""
    x = _down(x)
    return x.reshape(-1, _BLOCK, x.shape[1]).swapaxes(1, 2).reshape(-1, _BLOCK)


def _from_across(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    n_nodes, heads, features = shape
    blocks = x.reshape(heads, -(-n_nodes // _BLOCK), -1, _BLOCK).transpose(1, 3, 0, 2)
    return blocks.reshape(-1, *blocks.shape[2:])[:n_nodes, :, :features]
