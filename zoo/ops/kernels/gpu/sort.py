"""Groups a small graph's edges by row in one launch, where XLA's sort and scan take about ten.

Each edge counts the edges that sort before it. That is quadratic, so larger graphs use XLA's form.
"""

import dataclasses

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.launch import launch_kernel

MAX_COMPARISONS = 2**28


@dataclasses.dataclass(frozen=True)
class _Spec:
    query_tile: int = 16
    key_tile: int = 512
    warp_count: int = 4


def sort_edges(endpoints: tuple[jax.Array, jax.Array], *, size: int) -> list[jax.Array]:
    """A stable sort of (rows, neighbours) by row: the starts, neighbours and edges of `Rows`."""
    edge_count = len(endpoints[0])
    query_count = edge_count + size + 1
    if query_count * edge_count > MAX_COMPARISONS:
        raise KernelNotApplicable
    spec = _Spec()
    grid = (triton.cdiv(query_count, spec.query_tile), 1)
    outputs = [jax.ShapeDtypeStruct((n,), jnp.int32) for n in (size + 1, edge_count, edge_count)]
    return launch_kernel("sort", _rank, spec, grid, (edge_count, size), [endpoints], outputs)


@triton.jit
def _rank(
    program: tl.tensor, _: tl.tensor, sizes: tl.tensor, pointers: tl.tuple, spec: tl.constexpr
) -> None:
    """The first queries are the edges. The others are the rows, whose ranks are their starts."""
    rows, others = pointers[0]
    starts, neighbours, edges = pointers[1]
    edge_count = tl.load(sizes)
    queries = program * spec.query_tile + tl.arange(0, spec.query_tile)
    is_edge = queries < edge_count
    query_rows = tl.where(is_edge, tl.load(rows + queries, is_edge, 0), queries - edge_count)
    tie_limits = tl.where(is_edge, queries, 0)
    counts = tl.full((spec.query_tile, spec.key_tile), 0, tl.int32)
    for start in range(0, edge_count, spec.key_tile):
        indices = start + tl.arange(0, spec.key_tile)[None, :]
        keys = tl.load(rows + indices, indices < edge_count, 2**31 - 1)
        limits = query_rows[:, None] + (indices < tie_limits[:, None]).to(tl.int32)
        counts += (keys < limits).to(tl.int32)
    ranks = tl.sum(counts, 1)
    tl.store(starts + query_rows, ranks, ~is_edge & (query_rows <= tl.load(sizes + 1)))
    tl.store(neighbours + ranks, tl.load(others + queries, is_edge, 0), is_edge)
    tl.store(edges + ranks, queries, is_edge)
