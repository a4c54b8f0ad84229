"""Keys and dropout. A key of None means evaluation, and passes through everything here."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt32
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, Context, ends_of, rows_at
from zoo.ops.shapes import check_shapes
from zoo.ops.sparse import Selected, SparseFeatures, TypedFeatures, dense
from zoo.ops.validation import validate_operands

Features = TypeVar("Features", bound=Array | SparseFeatures | TypedFeatures | Selected)


def split(key: PRNGKeyArray | None, count: int) -> Sequence[PRNGKeyArray | None]:
    return [None] * count if key is None else list(jax.random.split(key, count))


def random_bits(key: PRNGKeyArray, rows: Int[Array, " row"], *shape: int) -> UInt32[Array, "..."]:
    """A keyed hash of each number in `rows`, and of each place in a row of the given shape.

    On CPU, Threefry costs more than the layer that it drops from. This fuses into its
    neighbours, is the same on every device, and does not change when rows are appended.
    """
    # Without the barrier, XLA may derive the key anew for every entry.
    words = jax.lax.optimization_barrier(jax.random.key_data(key))
    bits = _mix(_mix(rows.astype(jnp.uint32) + words[0]) ^ words[-1])
    if not shape:
        return bits
    columns = jnp.arange(math.prod(shape), dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    return _mix(bits[:, None] + columns[None]).reshape(*rows.shape, *shape)


def random_below(
    key: PRNGKeyArray, limit: int, rows: int, columns: int, first_row: int = 0
) -> Int[Array, "row column"]:
    """Whole numbers from 0 to `limit` - 1, whose chances differ by at most one in 2³²."""
    if isinstance(limit, int) and not 0 < limit <= 2**31:
        raise ValueError(f"limit must be from 1 to 2**31, not {limit}")
    bits = random_bits(key, first_row + jnp.arange(rows), columns)
    return (bits % jnp.uint32(limit)).astype(jnp.int32)


def keep_mask(
    key: PRNGKeyArray, rate: float, rows: Int[Array, " row"], *shape: int
) -> Bool[Array, "..."]:
    return random_bits(key, rows, *shape) >= jnp.uint32(drop_below(rate))


def drop_below(rate: float) -> int:
    """The word that this share of all 32-bit words lies below."""
    if not 0 <= rate < 1:
        raise ValueError(f"a dropout rate must be at least 0 and below 1, not {rate}")
    return int(rate * 2**32)


def node_numbers(count: int, context: Context | None) -> Int[Array, " node"]:
    """What so many first rows draw by."""
    numbers = context and context.numbers
    if numbers is None:
        return jnp.arange(count)
    numbers = jnp.asarray(numbers)[:count]
    check_shapes({"context.numbers": (numbers, "node")}, node=count)
    return numbers


def edge_numbers(edges: Adjacency, context: Context | None = None) -> Int[Array, " edge"]:
    """What edges draw by, whatever the padding: the numbers at their ends, if there are any.

    Otherwise loops draw by their node, and others by their order.
    """
    numbers = context and context.numbers
    if numbers is not None and len(numbers) == edges.n_senders:
        words = jnp.asarray(numbers).astype(jnp.uint32)
        return _mix(rows_at(words, edges.senders)) ^ rows_at(words, edges.receivers)
    loop = edges.present & (edges.senders == edges.receivers)
    return jnp.where(loop, ~edges.senders, jnp.cumsum(~loop, dtype=jnp.int32))


@validate_operands
def dropout(
    x: Features, rate: float, key: PRNGKeyArray | None, context: Context | None = None
) -> Features:
    """Zero each entry with probability `rate`, and scale the rest so that the mean stays."""
    if key is None or not rate:
        return x
    if isinstance(x, TypedFeatures):
        keys, contexts = split(key, len(x.tables)), [context] * len(x.tables)
        if context and context.numbers is not None:
            ends = np.cumsum([table.shape[0] for table in x.tables])
            contexts = [Context(numbers=own) for own in jnp.split(context.numbers, ends)[:-1]]
        return cast(Features, x.map(lambda table, *own: dropout(table, rate, *own), keys, contexts))
    if isinstance(x, Selected):
        if x.is_dense:
            return cast(Features, dropout(dense(x), rate, key, context))
        return dataclasses.replace(x, table=dropout(x.table, rate, key))
    if isinstance(x, SparseFeatures):
        return dataclasses.replace(x, values=dropout(x.values, rate, key))
    kept = keep_mask(key, rate, node_numbers(x.shape[0], context), *x.shape[1:])
    return cast(Features, jnp.where(kept, x, 0) * (1 / (1 - rate)))


@validate_operands
def drop_edges(
    graph: GraphsTuple,
    rate: float,
    key: PRNGKeyArray | None,
    context: Context | None = None,
    *,
    directed: bool = False,
) -> Context | None:
    """DropEdge (Rong et al. 2020, arXiv:1907.10903): a context that gives some edges weight 0.

    Both directions fall together, unless `directed`. Self-loops stay. Nothing is rescaled: each
    layer counts its degrees from the edges that are left.
    """
    if key is None or not rate:
        return context
    context, (senders, receivers) = context or Context(), ends_of(graph)
    if context.numbers is not None:
        senders, receivers = (jnp.asarray(context.numbers)[end] for end in (senders, receivers))
    if not directed:
        senders, receivers = jnp.minimum(senders, receivers), jnp.maximum(senders, receivers)
    pairs = random_bits(key, senders) ^ receivers.astype(jnp.uint32)
    kept = keep_mask(key, rate, pairs) | (senders == receivers)
    weights = jnp.float32(1) if context.edge_weight is None else context.edge_weight
    degree = None if context.degree is None else context.degree * (1 - rate)  # on average
    return context._replace(edge_weight=jnp.where(kept, weights, 0), degree=degree)


def _mix(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: a bijection in which each bit flips about half of the others."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
