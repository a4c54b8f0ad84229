"""Diffusion-convolutional neural network."""

from typing import get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import normal
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import DCNNConfig, DCNNForm, Stage
from zoo.equinox.layers import Linear
from zoo.equinox.stack import Stack
from zoo.errors import match_name


class DCNNConv(eqx.Module):
    """Diffusion convolution and its dense layer (Atwood and Towsley 2016, arXiv:1511.02136).

    h'ᵢ = [zᵢ₀ ‖ … ‖ zᵢₖ] W + b,  zᵢₖ = tanh(wₖ ⊙ mᵢₖ),  for k = 0 to `hops`,  where mᵢₖ is

    - diffusion: row i of Pᵏ H, with P = D⁻¹ A. This is the paper's form.
    - distance: the mean of the hⱼ whose shortest path to i has exactly k edges; 0 if none has.

    `per_graph` averages m over each graph before the tanh: the paper's form for whole graphs.
    """

    scale: Float[Array, "hops+1 in"]
    project: Linear
    exact: bool = eqx.field(static=True)
    per_graph: bool = eqx.field(static=True)

    def __init__(
        self,
        in_features: int,
        features: int,
        hops: int = 2,
        form: DCNNForm = "diffusion",
        use_bias: bool = True,
        per_graph: bool = False,
        *,
        key: PRNGKeyArray,
    ) -> None:
        scale_key, project_key = jax.random.split(key)
        self.scale = normal(0.01)(scale_key, (hops + 1, in_features), jnp.float32)
        self.project = Linear(self.scale.size, features, use_bias, key=project_key)
        self.exact = match_name(form, get_args(DCNNForm), "form") == "distance"
        self.per_graph = per_graph

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        x, hops = ops.dense(graph.nodes), len(self.scale) - 1
        means = ops.hop_means(graph, x, hops, context, exact=self.exact, per_graph=self.per_graph)
        z = jnp.tanh(self.scale.reshape(1, -1) * means.reshape(means.shape[0], -1))
        return graph._replace(nodes=self.project(z))


class DCNN(Stack):
    @staticmethod
    def make_conv(config: DCNNConfig, stage: Stage, key: PRNGKeyArray) -> DCNNConv:
        return DCNNConv(stage.in_features, **config.conv_options(stage), key=key)
