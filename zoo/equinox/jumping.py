"""Jumping knowledge."""

from typing import get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray

from zoo import ops
from zoo.configs import JumpingMode
from zoo.errors import match_name


class JumpingKnowledge(eqx.Module):
    """Combine each node's states from all layers (Xu et al. 2018, arXiv:1806.03536).

    - concat: side by side.
    - max: their maximum, feature by feature.
    - lstm: Σₗ softmaxₗ(a·[fₗ ‖ bₗ]) hₗ, where f and b are the outputs of LSTMs that run forward and
      backward along the layers, each `inner_features` wide (by default as wide as h).
    """

    kernels: Float[Array, "2 feature+inner 4*inner"] | None
    biases: Float[Array, "2 4*inner"] | None
    attention: Float[Array, "2 inner"] | None
    mode: str = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        mode: JumpingMode = "concat",
        inner_features: int | None = None,
        *,
        key: PRNGKeyArray,
    ) -> None:
        self.mode = match_name(mode, get_args(JumpingMode), "mode")
        self.kernels = self.biases = self.attention = None
        if self.mode == "lstm":
            (kernels_key, attention_key), inner = jax.random.split(key), inner_features or features
            shape = (2, features + inner, 4 * inner)
            self.kernels = glorot_uniform(batch_axis=0)(kernels_key, shape, jnp.float32)
            self.biases = jnp.zeros((2, 4 * inner), jnp.float32)
            self.attention = glorot_uniform()(attention_key, (2, inner), jnp.float32)

    def __call__(self, states: ops.States) -> Float[Array, "node feature"]:
        if self.kernels is None or self.biases is None or self.attention is None:
            combine = ops.max_of_layers if self.mode == "max" else ops.concatenate_layers
            return combine(states)
        return ops.attend_to_layers(states, self.kernels, self.biases, self.attention)
