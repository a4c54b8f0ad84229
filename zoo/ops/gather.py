"""A gather of rows whose gradient is a sum over neighbours, not an atomic scatter."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from zoo.ops import edge_forms
from zoo.ops.adjacency import Adjacency, rows_at
from zoo.ops.primitive import Arrays
from zoo.ops.rules import multilinear
from zoo.ops.validation import validate_operands


@validate_operands
def take_rows(x: Float[Array, "row *feature"], indices: Int[ArrayLike, "*index"]) -> Array:
    """Return `x[indices]`, with a gradient that has the same bits on every run on a GPU.

    Args:
        x: The table to read.
        indices: Row indices, of any shape. A negative or too large one reads zeros.

    Returns:
        An array of shape `indices.shape + x.shape[1:]`.
    """
    x = jnp.asarray(x)
    indices = jnp.asarray(indices)
    flat = jnp.where(indices < 0, x.shape[0], indices).ravel()
    (rows,) = _gather(flat, x, row_count=x.shape[0])
    return rows.reshape(*indices.shape, *x.shape[1:])


def sum_rows(rows: Float[Array, "index *feature"], indices: Array, row_count: int) -> Array:
    """`jax.ops.segment_sum`, without atomic additions on a GPU: the transpose of `take_rows`."""
    index_count = rows.shape[0]
    # Outside the op, so that a loop over the same indices can hoist the sort.
    edges = Adjacency.build(jnp.arange(index_count), indices, index_count, row_count)
    (sums,) = _scatter(edges, rows.reshape(index_count, 1, math.prod(rows.shape[1:])))
    return sums.reshape(row_count, *rows.shape[1:])


def _transpose_gather(indices: Array, _: object, d_results: Arrays, *, row_count: int) -> Arrays:
    return (sum_rows(d_results[0], indices, row_count),)


def _scatter_rows(edges: Adjacency, rows: Array) -> Arrays:
    return (jax.ops.segment_sum(rows, edges.receivers, edges.n_receivers),)


def _transpose_scatter(edges: Adjacency, _: object, d_results: Arrays) -> Arrays:
    return _gather(edges.receivers, *d_results, row_count=edges.n_receivers)


_gather = multilinear(
    "gather", lambda indices, x, row_count: (rows_at(x, indices),), _transpose_gather, kernel=None
)
_scatter = multilinear(
    "scatter",
    _scatter_rows,
    _transpose_scatter,
    kernel=None,
    gpu_kernel="sums.weighted_sum",
    on_tpu=edge_forms.sum_sorted_messages,
)
