"""Jumping knowledge."""

from typing import get_args

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, zeros
from jaxtyping import Array, Float

from zoo import ops
from zoo.configs import JumpingMode
from zoo.errors import match_name


class JumpingKnowledge(nn.Module):
    """Combine each node's states from all layers (Xu et al. 2018, arXiv:1806.03536).

    - concat: side by side.
    - max: their maximum, feature by feature.
    - lstm: Σₗ softmaxₗ(a·[fₗ ‖ bₗ]) hₗ, where f and b are the outputs of LSTMs that run forward and
      backward along the layers, each `inner_features` wide (by default as wide as h).
    """

    mode: JumpingMode = "concat"
    inner_features: int | None = None

    @nn.compact
    def __call__(self, states: ops.States) -> Float[Array, "node feature"]:
        mode = match_name(self.mode, get_args(JumpingMode), "mode")
        if mode != "lstm":
            return ops.max_of_layers(states) if mode == "max" else ops.concatenate_layers(states)
        width = states[0].shape[-1]
        inner = self.inner_features or width
        shape = (2, width + inner, 4 * inner)
        kernels = self.param("kernels", glorot_uniform(batch_axis=0), shape, jnp.float32)
        biases = self.param("biases", zeros, (2, 4 * inner), jnp.float32)
        attention = self.param("attention", glorot_uniform(), (2, inner), jnp.float32)
        return ops.attend_to_layers(states, kernels, biases, attention)
