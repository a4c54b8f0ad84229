"""Simplified graph convolution."""

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import SGCConfig, Stage
from zoo.equinox.layers import (
    Linear,
    add_bias,
    new_bias,
)
from zoo.equinox.stack import Stack


class SGConv(eqx.Module):
    """Simplified graph convolution (Wu et al. 2019, arXiv:1902.07153).

    H' = Âᴷ H W + b,  K = `hops`,  with the Â of `GCNConv`.
    """

    project: Linear
    bias: Float[Array, " feature"] | None
    hops: int = eqx.field(static=True)

    def __init__(
        self,
        in_features: int,
        features: int,
        hops: int = 2,
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        self.project = Linear(in_features, features, use_bias=False, key=key)
        self.bias, self.hops = new_bias(features, use_bias), hops

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        x, project = graph.nodes, self.project
        # Dense features spread first at any width: a training loop then does that only once.
        h = ops.narrow_side(
            graph, project, lambda h: ops.diffuse(graph, h, self.hops, context), x.shape[1]
        )
        return graph._replace(nodes=add_bias(h, self.bias))


class SGC(Stack):
    @staticmethod
    def make_conv(config: SGCConfig, stage: Stage, key: PRNGKeyArray) -> SGConv:
        return SGConv(stage.in_features, stage.features, config.hops, stage.use_bias, key=key)
