"""Learned features from positional encodings."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.equinox.layers import (
    Linear,
    MaskedBatchNorm,
    training_key,
    with_state,
)
from zoo.ops.encodings import compute_walk_moments


class WalkNorm(MaskedBatchNorm):
    """Batch norm of return probabilities, with a lower bound on the variance.

    The running variance includes the bound, so evaluation is that of `MaskedBatchNorm`.
    """

    def __init__(self, features: int) -> None:  # or mypy assumes a dataclass's generated one
        super().__init__(features)

    def __call__(
        self,
        x: Float[Array, "node steps"],
        context: ops.Context | None,
        state: eqx.nn.State | None,
    ) -> tuple[Float[Array, "node steps"], eqx.nn.State | None]:
        if self.inference:
            return super().__call__(x, context, state)
        moments = compute_walk_moments(x, context)
        state = self._update_statistics(state, *moments)
        return ops.standardise(x, *moments, self.scale, self.bias), state


class PositionEncoder(eqx.nn.StatefulLayer):
    """A node's encodings as `features` numbers each, side by side (Rampášek et al. 2022).

    The return probabilities of `walk_steps` steps go through `WalkNorm` and a linear map. Each of
    the `eigenvectors` pairs of entry and eigenvalue goes through one two-layer MLP, with a random
    sign in training, and the results are summed. A count of 0 leaves that encoding out.
    """

    norm: WalkNorm | None
    walks: Linear | None
    first: Linear | None
    second: Linear | None
    counts: tuple[int, int] = eqx.field(static=True)
    inference: bool

    def __init__(
        self, features: int, walk_steps: int = 0, eigenvectors: int = 0, *, key: PRNGKeyArray
    ) -> None:
        walks_key, first_key, second_key = jax.random.split(key, 3)
        self.norm = self.walks = self.first = self.second = None
        if walk_steps:
            self.norm = WalkNorm(walk_steps)
            self.walks = Linear(walk_steps, features, use_bias=False, key=walks_key)
        if eigenvectors:
            self.first = Linear(2, features, key=first_key)
            self.second = Linear(features, features, key=second_key)
        self.counts, self.inference = (walk_steps, eigenvectors), False

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Array | tuple[Array, eqx.nn.State]:
        walks, spectrum = ops.positions(graph, *self.counts, context)
        parts = []
        if walks is not None and self.norm and self.walks:
            walks, state = self.norm(walks, context, state)
            parts.append(self.walks(walks))
        if spectrum is not None and self.first and self.second:
            pairs = ops.flip_signs(spectrum, training_key(self.inference, key, True)).reshape(-1, 2)
            h = jax.nn.relu(self.second(jax.nn.relu(self.first(pairs))))
            parts.append(h.reshape(*spectrum.shape[:2], -1).sum(1, where=spectrum[..., 1:] >= 0))
        return with_state(jnp.hstack(parts), state)
