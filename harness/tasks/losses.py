"""The loss for each kind of label."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from zoo import ops
from zoo.data.dataset import Target


def compute_cross_entropy(logits: Array, labels: Array) -> Array:
    """Return each row's loss for its class in `labels`.

    Optax gathers that class's logit, and the gradient of a gather is a scatter. A mask fuses.
    """
    is_label = jax.nn.one_hot(labels, logits.shape[-1], dtype=bool)
    return jax.nn.logsumexp(logits, -1) - jnp.where(is_label, logits, 0).sum(-1)


def mean_loss(target: Target, logits: Array, labels: Array) -> Array:
    """Over the labels that are known: a class from 0, or a flag or number that is not NaN."""
    if target == "classes":
        known, loss = labels >= 0, compute_cross_entropy
    else:
        known = ~jnp.isnan(labels)
        loss = optax.sigmoid_binary_cross_entropy if target == "flags" else optax.squared_error
    return ops.batch_mean(loss(logits, jnp.where(known, labels, 0)), known)
