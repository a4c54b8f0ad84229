"""Known answers to queries: to reject as negatives, and to leave out of a ranking."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from zoo.ops.primitive import Arrays, Op
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import match_varying_axes
from zoo.ops.validation import check_integers, validate_operands


class Known(NamedTuple):
    """Query q's answers are `answers[starts[q] : ends[q]]`, in rising order and each once."""

    starts: Int[Array, " query"]
    ends: Int[Array, " query"]
    answers: Int[Array, " answer"]

    def of(self, queries: Int[Array, " row"]) -> "Known":
        return Known(self.starts[queries], self.ends[queries], self.answers)


@validate_operands
def is_known(known: Known, candidates: Int[Array, "query candidate"]) -> Bool[Array, "..."]:
    _check_known(known, "candidates", candidates)
    return _is_known((known, jnp.asarray(candidates, jnp.int32)))[0] > 0


@validate_operands
def filtered_ranks(
    scores: Float[Array, "query entity"], answers: Int[Array, " query"], known: Known
) -> Float[Array, " query"]:
    """1 + the entities that score above the answer + half of those that tie with it.

    The known answers, of which it must be one, do not count. A NaN, on either side, is a defeat.
    """
    _check_known(known, "scores", scores)
    target = jnp.take_along_axis(scores, answers[:, None], 1)
    return 1 + _defeats((known, *jax.lax.stop_gradient((scores, target))))[0] / 2


def _check_known(known: Known, name: str, rows: Array) -> None:
    """Check that `known` has a query for each row of the argument `name`."""
    patterns = {
        "known.starts": (known.starts, "query"),
        "known.ends": (known.ends, "query"),
        "known.answers": (known.answers, "answer"),
    }
    check_shapes({name: (rows, "query column")} | patterns)
    for field_name, (value, _) in patterns.items():
        check_integers(field_name, value)


def _plain_is_known(operands: tuple[Known, Array]) -> Arrays:
    (starts, ends, answers), candidates = operands
    answers = jnp.append(answers, -1)

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        below = (answers[middle] < candidates) & (low < high)
        return jnp.where(below, middle + 1, low), jnp.where(below, high, middle)

    bounds = tuple(jnp.broadcast_to(end[:, None], candidates.shape) for end in (starts, ends))
    bounds = match_varying_axes(bounds, operands)
    low, _ = jax.lax.fori_loop(0, len(answers).bit_length(), halve, bounds)
    return (((low < ends[:, None]) & (answers[low] == candidates)).astype(jnp.int8),)


def _plain_defeats(operands: tuple[Known, Array, Array]) -> Arrays:
    """In halves."""
    known, scores, target = operands
    everyone = jnp.broadcast_to(jnp.arange(scores.shape[1], dtype=jnp.int32)[None], scores.shape)
    halves = 2 - (scores <= target).astype(jnp.int32) - (scores < target)
    return (halves.sum(1, jnp.int32, where=_plain_is_known((known, everyone))[0] == 0),)


_is_known = Op("is_known", _plain_is_known, kernel="is_known")
_defeats = Op("defeats", _plain_defeats, kernel="defeats")
