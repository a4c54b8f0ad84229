"""The small parts that the graph layers are built from."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, ones, zeros
from jaxtyping import Array, Float, PRNGKeyArray

from zoo import ops


class Linear(nn.Module):
    """`nn.Dense` with Glorot's initialisation, for dense and sparse rows alike."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: ops.Nodes) -> Float[Array, "node feature"]:
        shape = (x.shape[-1], self.features)
        y = ops.project(x, self.param("kernel", glorot_uniform(), shape, jnp.float32))
        return add_bias(self, y) if self.use_bias else y


def add_bias(module: nn.Module, x: Float[Array, "node feature"]) -> Float[Array, "node feature"]:
    return x + module.param("bias", zeros, x.shape[-1:], jnp.float32)[None]


class MaskedBatchNorm(nn.Module):
    """Batch norm over the nodes that are not padding, with the variables of `nn.BatchNorm`."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "node feature"], context: ops.Context | None, train: bool
    ) -> Float[Array, "node feature"]:
        row = (x.shape[-1:], jnp.float32)
        scale, bias = self.param("scale", ones, *row), self.param("bias", zeros, *row)
        mean = self.variable("batch_stats", "mean", jnp.zeros, *row)
        var = self.variable("batch_stats", "var", jnp.ones, *row)
        if not train:
            return ops.standardise(x, mean.value, var.value, scale, bias)
        y, *moments = ops.batch_norm(x, scale, bias, context)
        if not self.is_initializing():
            for running, new in zip((mean, var), moments, strict=True):
                running.value = ops.running_average(running.value, new)
        return y


class LayerNorm(nn.Module):
    """Layer norm, with the variables of `nn.LayerNorm` and the ε of PyTorch's."""

    @nn.compact
    def __call__(self, x: Float[Array, "node feature"]) -> Float[Array, "node feature"]:
        row = (x.shape[-1:], jnp.float32)
        return ops.layer_norm(x, self.param("scale", ones, *row), self.param("bias", zeros, *row))


def training_key(
    module: nn.Module, train: bool, rng: PRNGKeyArray | None, needed: bool
) -> PRNGKeyArray | None:
    """None in evaluation. In training `rng` or, if one is needed, a key of the dropout stream."""
    if not train:
        return None
    return module.make_rng("dropout") if rng is None and needed else rng
