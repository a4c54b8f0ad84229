"""Scores that run on the device, inside the training loop."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def accuracy(logits: Float[Array, "row class"], labels: Int[Array, " row"]) -> Float[Array, ""]:
    """Rows with a negative label do not count."""
    return (logits.argmax(-1) == labels).mean(dtype=logits.dtype, where=labels >= 0)


def roc_auc(logits: Float[Array, "row 2"], labels: Int[Array, " row"]) -> Float[Array, ""]:
    return _chance_higher(logits[:, 1] - logits[:, 0], labels == 1, labels == 0)


def mean_roc_auc(logits: Float[Array, "row task"], flags: Float[Array, "row task"]) -> Array:
    """Over the tasks that have both a 0 and a 1 among their flags; NaN is a missing flag."""
    positive, negative = flags == 1, flags == 0
    each = jax.vmap(_chance_higher, 1)(logits, positive, negative)
    return each.mean(where=positive.any(0) & negative.any(0))


def rmse(numbers: Float[Array, "row task"], targets: Float[Array, "row task"]) -> Array:
    """The mean over tasks of the root-mean-square error; NaN is a missing target."""
    known = ~jnp.isnan(targets)
    return jnp.sqrt(jnp.square(numbers - targets).mean(0, where=known)).mean(where=known.any(0))


def _chance_higher(scores: Array, positive: Bool[Array, " row"], negative: Array) -> Array:
    """The chance that a positive outscores a negative, with a tie worth a half."""
    negatives = jnp.sort(jnp.where(negative, scores, jnp.inf))
    below, not_above = (jnp.searchsorted(negatives, scores, side) for side in ("left", "right"))
    beaten = (below + not_above).astype(scores.dtype) / (2 * negative.sum(dtype=scores.dtype))
    return beaten.mean(where=positive)


def f1(logits: Float[Array, "row class"], labels: Array, *, macro: bool = True) -> Array:
    """Of classes, or of flags, which a logit above 0 raises. Macro averages over the columns."""
    said, true = logits > 0, labels == 1
    if labels.ndim == 1:
        said, true = (
            jax.nn.one_hot(n, logits.shape[1], dtype=bool) for n in (logits.argmax(1), labels)
        )
    right, a, b = (x.sum(0 if macro else None, logits.dtype) for x in (said & true, said, true))
    return jnp.mean(2 * right / (a + b).clip(1), where=a + b > 0)


def average_precision(scores: Float[Array, " row"], positive: Bool[Array, " row"]) -> Array:
    """The positives' mean precision at their own scores, with all that tie counted in."""
    everyone, positives = (
        len(scores) - jnp.searchsorted(jnp.sort(own), scores)
        for own in (scores, jnp.where(positive, scores, -jnp.inf))
    )
    return (positives / everyone).astype(scores.dtype).mean(where=positive)


def hits(scores: Float[Array, " row"], positive: Bool[Array, " row"], k: int) -> Array:
    """The share of positives that score above the k-th best negative, as OGB defines it."""
    bar = jnp.sort(jnp.where(positive, -jnp.inf, scores))[-k]
    return (scores > bar).mean(dtype=scores.dtype, where=positive)


def compute_discrimination(target: str, logits: Array, labels: Array) -> Array | None:
    """Compute the mean probability of the true class, with the same weight for each class.

    For two classes this is (1 + D) / 2, where D is Tjur's coefficient of discrimination. Every
    constant prediction scores chance, and one confident error has a bounded cost. The loss has
    neither property, so with few positives it can be lowest before the model has learned.

    Args:
        target: The dataset's kind of label.
        logits: Of shape `(rows, classes)`, or `(rows, tasks)` for flags.
        labels: Class indices, negative where unknown; or flags, NaN where unknown.

    Returns:
        A scalar from 0 to 1, or None for regression. Flags count only tasks with both values.
    """
    if target == "numbers":
        return None
    if target == "classes":
        is_member = jax.nn.one_hot(labels, logits.shape[-1], dtype=bool)
        return jax.nn.softmax(logits).mean(0, where=is_member).mean(where=is_member.any(0))
    is_positive = labels == 1
    is_negative = labels == 0
    probabilities = jax.nn.sigmoid(logits)
    margins = probabilities.mean(0, where=is_positive) - probabilities.mean(0, where=is_negative)
    return (1 + margins.mean(where=is_positive.any(0) & is_negative.any(0))) / 2


def metric_for(name: str, target: str) -> Callable[[Array, Array], Array]:
    if name == "roc_auc":
        return mean_roc_auc if target == "flags" else roc_auc
    by_name: dict[str, Callable] = {"accuracy": accuracy, "macro_f1": f1, "rmse": rmse}
    by_name["mrr"] = lambda ranks, _: (1 / ranks).mean()
    return by_name[name]


def direction(metric: str) -> int:
    """1 if higher is better, and -1 if lower is."""
    return -1 if metric == "rmse" else 1
