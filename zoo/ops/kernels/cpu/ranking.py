"""Searching and counting against each query's list of known answers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import int32, uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi


def is_known(operands: Any) -> tuple[jax.Array, ...]:
    known, candidates = operands
    out, chunks = (
        jax.ShapeDtypeStruct(candidates.shape, jnp.int8),
        ffi.chunks_for(8 * candidates.size),
    )
    return tuple(ffi.call(_is_known, (), (*known, candidates), [out], chunks))


def _is_known() -> Callable:
    def body(
        chunk: int, chunks: int, starts: Any, ends: Any, answers: Any, candidates: Any, out: Any
    ) -> None:
        for row in range(len(out) * chunk // chunks, len(out) * (chunk + 1) // chunks):
            own = answers[starts[row] : ends[row]]
            for column in range(out.shape[1]):
                wanted, low, left = candidates[row, column], 0, len(own)
                while left > 1:
                    half = left // 2
                    low, left = low + half * (own[uint64(low + half)] <= wanted), left - half
                out[row, column] = left > 0 and own[uint64(low)] == wanted

    return body


def defeats(operands: Any) -> tuple[jax.Array, ...]:
    known, scores, target = operands
    out, chunks = jax.ShapeDtypeStruct(scores.shape[:1], jnp.int32), ffi.chunks_for(scores.size)
    return tuple(ffi.call(_defeats, (), (*known, scores, target), [out], chunks))


@register_jitable
def _halves(score: float, target: float) -> int:
    return int32(2 - (score <= target) - (score < target))


def _defeats() -> Callable:
    def body(
        chunk: int, chunks: int, starts: Any, ends: Any, answers: Any, scores: Any, targets: Any,
        out: Any,
    ) -> None:  # fmt: skip
        for row in range(len(out) * chunk // chunks, len(out) * (chunk + 1) // chunks):
            own, target, total = scores[row], targets[row, 0], int32(0)
            for entity in range(uint64(len(own))):
                total = int32(total + _halves(own[entity], target))
            for answer in answers[starts[row] : ends[row]]:
                if uint64(answer) < uint64(len(own)):
                    total = int32(total - _halves(own[answer], target))
            out[row] = total

    return body
