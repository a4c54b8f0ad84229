"""95% intervals of test scores. They cover both the choice of seed and that of test rows."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.special

from harness.scores import Run
from harness.tasks import Verdict
from harness.tasks.metrics import metric_for

_MOST_ROWS = 2000  # in a draw; the spread of a score on more rows follows from theirs


def resampled(task: Any, verdict: Verdict, split: int, count: int) -> list[float]:
    """How the score moves in bootstrap draws. All models get the same draws of one split."""
    predictions, labels = map(np.asarray, verdict.rows)
    size = min(len(labels), _MOST_ROWS)
    draws = np.random.RandomState(split).randint(len(labels), size=(count, size))
    scores = np.asarray(_scorer(task.metric, task.dataset.target)(predictions, labels, draws))
    moves = np.ma.masked_invalid(scores.astype(float)).anom() * math.sqrt(size / len(labels))
    return moves.filled(0).round(6).tolist()


def margin(runs: Sequence[Run]) -> float:
    """Half the width of the interval around the runs' mean."""
    scores, by_rows = (
        [run["test"] for run in runs],
        np.mean([r["resampled"] for r in runs], 0).std(),
    )
    by_seeds = 0.0
    if len(runs) > 1:
        student = scipy.special.stdtrit(len(runs) - 1, 0.975)
        by_seeds = student * np.std(scores, ddof=1) / math.sqrt(len(runs))
    return math.hypot(by_seeds, scipy.special.ndtri(0.975) * by_rows)


def differences(runs: Sequence[Run], others: Sequence[Run]) -> list[Run]:
    """Seed by seed, and draw by draw."""
    pairs = zip(runs, others, strict=True)
    return [{key: np.subtract(a[key], b[key]) for key in ("test", "resampled")} for a, b in pairs]


@functools.cache
def _scorer(metric: str, target: str) -> Any:
    score = metric_for(metric, target)
    return jax.jit(lambda x, labels, draws: jax.lax.map(lambda n: score(x[n], labels[n]), draws))
