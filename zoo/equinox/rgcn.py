"""Relational graph convolutional network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import RGCNConfig, Stage
from zoo.configs.typed import MeanOver
from zoo.equinox.layers import Linear
from zoo.equinox.stack import Stack


class RGCNConv(eqx.Module):
    """Relational graph convolution (Schlichtkrull et al. 2018, arXiv:1703.06103).

    h'ᵢ = hᵢ W₀ + Σᵣ meanⱼ hⱼ Wᵣ + b,  over the edges j → i of each relation r.
    `graph.edges` holds each edge's r. No inverses or self-loops are added.

    With `bases`, Wᵣ = Σₖ aᵣₖ Vₖ. With `blocks`, it is block-diagonal. `mean_over="node"` takes one
    mean over all the edges into i, as the paper does to predict links.
    """

    kernel: Float[Array, "in matrix block out"]
    mixture: Float[Array, "relation matrix"] | None
    root: Linear
    mean_over: MeanOver = eqx.field(static=True)

    def __init__(
        self,
        in_features: int,
        features: int,
        relations: int = 1,
        bases: int = 0,
        blocks: int = 1,
        mean_over: MeanOver = "relation",
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        kernel_key, mixture_key, root_key = jax.random.split(key, 3)
        shape = ops.block_shape(in_features, features, bases or relations, blocks)
        self.kernel = glorot_uniform(0, 3, (1, 2))(kernel_key, shape, jnp.float32)
        self.mixture = None
        if bases:
            self.mixture = glorot_uniform()(mixture_key, (relations, bases), jnp.float32)
        self.root = Linear(in_features, features, use_bias, key=root_key)
        self.mean_over = mean_over

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        kernel = self.kernel
        if self.mixture is not None:
            kernel = jnp.einsum("rk,ikbo->irbo", self.mixture, kernel)
        h = ops.relational_mean(graph, graph.nodes, kernel, context, over=self.mean_over)
        return graph._replace(nodes=h + self.root(ops.own_rows(graph, graph.nodes)))


class RGCN(Stack):
    @staticmethod
    def make_conv(config: RGCNConfig, stage: Stage, key: PRNGKeyArray) -> RGCNConv:
        return RGCNConv(stage.in_features, **config.conv_options(stage), key=key)
