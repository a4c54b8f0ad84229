"""Diffusion-convolutional neural network."""

from typing import get_args

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import normal
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import DCNNConfig, DCNNForm, Stage
from zoo.errors import match_name
from zoo.linen.layers import Linear
from zoo.linen.stack import Stack


class DCNNConv(nn.Module):
    """Diffusion convolution and its dense layer (Atwood and Towsley 2016, arXiv:1511.02136).

    h'ᵢ = [zᵢ₀ ‖ … ‖ zᵢₖ] W + b,  zᵢₖ = tanh(wₖ ⊙ mᵢₖ),  for k = 0 to `hops`,  where mᵢₖ is

    - diffusion: row i of Pᵏ H, with P = D⁻¹ A. This is the paper's form.
    - distance: the mean of the hⱼ whose shortest path to i has exactly k edges; 0 if none has.

    `per_graph` averages m over each graph before the tanh: the paper's form for whole graphs.
    """

    features: int
    hops: int = 2
    form: DCNNForm = "diffusion"
    use_bias: bool = True
    per_graph: bool = False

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
        exact = match_name(self.form, get_args(DCNNForm), "form") == "distance"
        x = ops.dense(graph.nodes)
        means = ops.hop_means(graph, x, self.hops, context, exact=exact, per_graph=self.per_graph)
        scale = self.param("scale", normal(0.01), means.shape[1:], jnp.float32)
        z = jnp.tanh(scale.reshape(1, -1) * means.reshape(means.shape[0], -1))
        return graph._replace(nodes=Linear(self.features, self.use_bias, name="project")(z))


class DCNN(Stack):
    @staticmethod
    def make_conv(config: DCNNConfig, stage: Stage) -> DCNNConv:
        return DCNNConv(**config.conv_options(stage), name="conv")
