"""Relational graph convolutional network."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import RGCNConfig, Stage
from zoo.configs.typed import MeanOver
from zoo.linen.layers import Linear
from zoo.linen.stack import Stack


class RGCNConv(nn.Module):
    """Relational graph convolution (Schlichtkrull et al. 2018, arXiv:1703.06103).

    h'ᵢ = hᵢ W₀ + Σᵣ meanⱼ hⱼ Wᵣ + b,  over the edges j → i of each relation r.
    `graph.edges` holds each edge's r. No inverses or self-loops are added.

    With `bases`, Wᵣ = Σₖ aᵣₖ Vₖ. With `blocks`, it is block-diagonal. `mean_over="node"` takes one
    mean over all the edges into i, as the paper does to predict links.
    """

    features: int
    relations: int = 1
    bases: int = 0
    blocks: int = 1
    mean_over: MeanOver = "relation"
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
        count = self.bases or self.relations
        shape = ops.block_shape(graph.nodes.shape[1], self.features, count, self.blocks)
        kernel = self.param("kernel", glorot_uniform(0, 3, (1, 2)), shape, jnp.float32)
        if self.bases:
            mixture = self.param("mixture", glorot_uniform(), (self.relations, count), jnp.float32)
            kernel = jnp.einsum("rk,ikbo->irbo", mixture, kernel)
        h = ops.relational_mean(graph, graph.nodes, kernel, context, over=self.mean_over)
        root = Linear(self.features, self.use_bias, name="root")
        return graph._replace(nodes=h + root(ops.own_rows(graph, graph.nodes)))


class RGCN(Stack):
    @staticmethod
    def make_conv(config: RGCNConfig, stage: Stage) -> RGCNConv:
        return RGCNConv(**config.conv_options(stage), name="conv")
