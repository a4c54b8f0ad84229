"""Mixture model network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, normal
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MoNetAggregator, MoNetConfig, Stage
from zoo.equinox.layers import Linear, add_bias, new_bias
from zoo.equinox.stack import Stack


class MoNetConv(eqx.Module):
    """Gaussian mixture convolution (Monti et al. 2017, arXiv:1611.08402).

    h'ᵢ = Σₖ Σⱼ exp(−½ ‖(vᵢⱼ − μₖ) / σₖ‖²) hⱼ Wₖ + b,  over edges j → i and i itself,
    vᵢⱼ = tanh(uᵢⱼ Wᵤ + bᵤ),  uᵢⱼ = (d̃ᵢ^-½, d̃ⱼ^-½).  `centres` are μ, and `sharpness` is 1/σ.
    The "mean" aggregator divides the sum by d̃ᵢ.
    """

    matrix: Float[Array, "2 2"]
    shift: Float[Array, " 2"]
    centres: Float[Array, "kernel 2"]
    sharpness: Float[Array, "kernel 2"]
    project: Linear
    bias: Float[Array, " feature"] | None
    aggregator: MoNetAggregator = eqx.field(static=True)

    def __init__(
        self,
        in_features: int,
        features: int,
        kernels: int = 3,
        aggregator: MoNetAggregator = "sum",
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        matrix_key, centres_key, project_key = jax.random.split(key, 3)
        self.matrix = glorot_uniform()(matrix_key, (2, 2), jnp.float32)
        self.shift = jnp.zeros(2, jnp.float32)
        self.centres = normal(0.1)(centres_key, (kernels, 2), jnp.float32)
        self.sharpness = jnp.ones((kernels, 2), jnp.float32)
        self.project = Linear(in_features, kernels * features, use_bias=False, key=project_key)
        self.bias = new_bias(features, use_bias)
        self.aggregator = aggregator

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        z = self.project(graph.nodes)
        z = z.reshape(z.shape[0], len(self.centres), -1)
        gaussians = ((self.matrix, self.shift), self.centres, self.sharpness)
        h = ops.gaussian_mixture(graph, z, *gaussians, context, reduction=self.aggregator)
        return graph._replace(nodes=add_bias(h, self.bias))


class MoNet(Stack):
    @staticmethod
    def make_conv(config: MoNetConfig, stage: Stage, key: PRNGKeyArray) -> MoNetConv:
        options = (config.kernels, config.aggregator, stage.use_bias)
        return MoNetConv(stage.in_features, stage.features, *options, key=key)
