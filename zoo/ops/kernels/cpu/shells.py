"""A breadth-first search from every node, summing the rows that it meets at each distance."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.cpu.lanes import TILE, full, load, store
from zoo.ops.kernels.cpu.products import flat
from zoo.ops.kernels.cpu.sort import places
from zoo.ops.kernels.protocols import IndexedEdges

_MOST_CHUNKS = 32  # each needs two numbers per node


def shell_sum(adjacency: IndexedEdges, x: jax.Array) -> tuple[jax.Array]:
    n_nodes, hops, features = x.shape
    chunks = min(ffi.chunks_for(adjacency.n_edges * hops * max(features, 8)), _MOST_CHUNKS)
    scratch = jax.ShapeDtypeStruct((chunks, n_nodes), jnp.int32)
    starts, neighbours, _ = adjacency.by_receiver
    constants, results = (hops, min(features, TILE)), (flat(x), scratch, scratch)
    out, _, _ = ffi.call(_shell_sum, constants, (starts, neighbours, flat(x)), results, chunks)
    return (out.reshape(x.shape),)


def _shell_sum(hops: int, tile: int) -> Callable:
    def body(
        chunk: int, chunks: int, starts: Any, neighbours: Any, x: Any, out: Any, marks: Any,
        queues: Any,
    ) -> None:  # fmt: skip
        seen_from, queue, features = marks[chunk], queues[chunk], x.shape[1] // hops
        for node in range(len(x)):
            seen_from[node] = -1
        for node in range(chunk, len(x), chunks):
            seen_from[node] = queue[0] = node
            begin, end = 0, 1
            for hop in range(hops):
                inner, begin = range(begin, end), end
                for at in inner:
                    for place in places(starts, queue[at], neighbours):
                        other = uint64(neighbours[place])
                        if other < uint64(len(x)) and seen_from[other] != node:
                            seen_from[other], queue[end] = node, other
                            end += 1
                for start in range(0, features, tile):
                    column, total = hop * features + min(start, features - tile), full(x, 0, tile)
                    for at in range(begin, end):
                        total = total + load(x, queue[at], column, tile)
                    store(out, node, column, total)

    return body
