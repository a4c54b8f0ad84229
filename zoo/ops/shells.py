"""Means over the nodes at each exact distance. No list of such pairs is ever stored."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from zoo.ops.adjacency import Adjacency, rows_at
from zoo.ops.primitive import Arrays, accumulator, map_rows
from zoo.ops.rules import multilinear
from zoo.ops.sharding import match_varying_axes

_SEARCHES_AT_ONCE = 128


def shell_means(
    edges: Adjacency, x: Float[Array, "node feature"], hops: int
) -> Float[Array, "node hops feature"]:
    """For k = 1 to `hops`, the mean of the xⱼ whose shortest path to i has k edges; 0 if none."""
    wide = x.astype(accumulator(x))[:, None].repeat(hops, axis=1)
    (sums,), (counts,) = _shell_sum(edges, wide), _shell_sum(edges, jnp.ones_like(wide[..., :1]))
    return (sums / jnp.maximum(counts, 1)).astype(x.dtype)


def _plain_shell_sum(edges: Adjacency, x: Float[Array, "node hops feature"]) -> Arrays:
    """out[i, k] = Σ x[j, k] over the j at distance k + 1, by a breadth-first search from each i."""

    def widen(known: tuple[Array, Array], values: Array) -> tuple[tuple[Array, Array], Array]:
        reached, shell = known
        leads_there = rows_at(shell.astype(x.dtype), edges.receivers)
        shell = (jax.ops.segment_sum(leads_there, edges.senders, x.shape[0]) > 0) & ~reached
        return (reached | shell, shell), shell.astype(x.dtype) @ values

    @jax.checkpoint
    def search(node: Array) -> Array:
        start = match_varying_axes(jnp.arange(x.shape[0]) == node, edges, x)
        return jax.lax.scan(widen, (start, start), x.swapaxes(0, 1))[1]

    return (map_rows(search, x.shape[0], _SEARCHES_AT_ONCE),)


def _transpose(edges: Adjacency, _: Any, d_results: Arrays) -> Arrays:
    return _shell_sum(edges.reversed, *d_results)


_shell_sum = multilinear("shell_sum", _plain_shell_sum, _transpose)
