"""Mixture model network."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, normal, ones, zeros
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MoNetAggregator, MoNetConfig, Stage
from zoo.linen.layers import Linear, add_bias
from zoo.linen.stack import Stack


class MoNetConv(nn.Module):
    """Gaussian mixture convolution (Monti et al. 2017, arXiv:1611.08402).

    h'ᵢ = Σₖ Σⱼ exp(−½ ‖(vᵢⱼ − μₖ) / σₖ‖²) hⱼ Wₖ + b,  over edges j → i and i itself,
    vᵢⱼ = tanh(uᵢⱼ Wᵤ + bᵤ),  uᵢⱼ = (d̃ᵢ^-½, d̃ⱼ^-½).  `centres` are μ, and `sharpness` is 1/σ.
    The "mean" aggregator divides the sum by d̃ᵢ.
    """

    features: int
    kernels: int = 3
    aggregator: MoNetAggregator = "sum"
    use_bias: bool = True

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        matrix = self.param("matrix", glorot_uniform(), (2, 2), jnp.float32)
        shift = self.param("shift", zeros, (2,), jnp.float32)
        centres = self.param("centres", normal(0.1), (self.kernels, 2), jnp.float32)
        sharpness = self.param("sharpness", ones, (self.kernels, 2), jnp.float32)
        z = Linear(self.kernels * self.features, use_bias=False, name="project")(graph.nodes)
        z = z.reshape(z.shape[0], self.kernels, -1)
        gaussians = ((matrix, shift), centres, sharpness)
        h = ops.gaussian_mixture(graph, z, *gaussians, context, reduction=self.aggregator)
        return graph._replace(nodes=add_bias(self, h) if self.use_bias else h)


class MoNet(Stack):
    @staticmethod
    def make_conv(config: MoNetConfig, stage: Stage) -> MoNetConv:
        options = (config.kernels, config.aggregator, stage.use_bias)
        return MoNetConv(stage.features, *options, name="conv")
