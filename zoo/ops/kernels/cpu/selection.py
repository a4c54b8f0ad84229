"""The highest scores of each graph, by a heap of those that are kept."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi
from zoo.ops.kernels.protocols import IndexedEdges


def highest(operands: tuple[IndexedEdges, jax.Array, jax.Array]) -> tuple[jax.Array]:
    members, counts, scores = operands
    starts, nodes, _ = members.by_receiver
    results = [jax.ShapeDtypeStruct(scores.shape, dtype) for dtype in (jnp.bool, jnp.int32)]
    return (ffi.call(_highest, (), (starts, nodes, counts, scores), results, chunks=1)[0],)


def _highest() -> Callable:
    def body(
        _: int, __: int, starts: Any, nodes: Any, counts: Any, scores: Any, kept: Any, room: Any
    ) -> None:
        for node in range(len(kept)):
            kept[node] = False
        for graph in range(len(counts)):
            own = nodes[starts[graph] : starts[graph + 1]]
            heap = room[: min(counts[graph], len(own))]
            for place in range(len(heap) - 1, -1, -1):
                _sink(heap, place, own[place], scores)
            for place in range(len(heap), len(own) if len(heap) else 0):
                if _loses(heap[0], own[place], scores):
                    _sink(heap, 0, own[place], scores)
            for place in range(len(heap)):
                kept[heap[place]] = True

    return body


@register_jitable
def _loses(node: int, other: int, scores: Any) -> bool:
    own, theirs = scores[uint64(node)], scores[uint64(other)]
    return (own < theirs) | ((own == theirs) & (node > other))


@register_jitable
def _sink(heap: Any, place: int, node: int, scores: Any) -> None:
    """Put a node at `place` or below it, so that each parent loses to its children."""
    while 2 * place + 1 < len(heap):
        left, right = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        child = right if _loses(heap[right], heap[left], scores) else left
        if _loses(node, heap[child], scores):
            break
        heap[place], place = heap[child], child
    heap[place] = node
