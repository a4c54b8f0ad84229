"""Learned features from positional encodings."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.linen.layers import Linear, training_key
from zoo.ops.encodings import compute_walk_moments


class WalkNorm(nn.Module):
    """Batch norm of return probabilities, with a lower bound on the variance.

    The running variance includes the bound, so evaluation is that of `MaskedBatchNorm`.
    """

    @nn.compact
    def __call__(
        self, walks: Float[Array, "node steps"], context: ops.Context | None, train: bool
    ) -> Float[Array, "node steps"]:
        row = (walks.shape[-1:], jnp.float32)
        scale = self.param("scale", nn.initializers.ones, *row)
        bias = self.param("bias", nn.initializers.zeros, *row)
        mean = self.variable("batch_stats", "mean", jnp.zeros, *row)
        variance = self.variable("batch_stats", "var", jnp.ones, *row)
        if not train:
            return ops.standardise(walks, mean.value, variance.value, scale, bias)
        moments = compute_walk_moments(walks, context)
        if not self.is_initializing():
            for running, moment in zip((mean, variance), moments, strict=True):
                running.value = ops.running_average(running.value, moment)
        return ops.standardise(walks, *moments, scale, bias)


class PositionEncoder(nn.Module):
    """A node's encodings as `features` numbers each, side by side (Rampášek et al. 2022).

    The return probabilities of `walk_steps` steps go through `WalkNorm` and a linear map. Each of
    the `eigenvectors` pairs of entry and eigenvalue goes through one two-layer MLP, with a random
    sign in training, and the results are summed. A count of 0 leaves that encoding out.
    """

    features: int
    walk_steps: int = 0
    eigenvectors: int = 0

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> Float[Array, "node feature"]:
        walks, spectrum = ops.positions(graph, self.walk_steps, self.eigenvectors, context)
        parts = []
        if walks is not None:
            walks = WalkNorm(name="norm")(walks, context, train)
            parts.append(Linear(self.features, use_bias=False, name="walks")(walks))
        if spectrum is not None:
            pairs = ops.flip_signs(spectrum, training_key(self, train, rng, True)).reshape(-1, 2)
            h = jax.nn.relu(Linear(self.features, name="first")(pairs))
            h = jax.nn.relu(Linear(self.features, name="second")(h))
            parts.append(h.reshape(*spectrum.shape[:2], -1).sum(1, where=spectrum[..., 1:] >= 0))
        return jnp.hstack(parts)
