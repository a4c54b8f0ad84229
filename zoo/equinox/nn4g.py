"""Neural network for graphs."""

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import NN4GConfig, Stage
from zoo.equinox.layers import (
    Linear,
)
from zoo.equinox.mlp import NodeLinear
from zoo.equinox.stack import Stack


class NN4GConv(eqx.Module):
    """NN4G layer (Micheli 2009, doi:10.1109/TNN.2008.2010350), before its activation.

    h'ᵢ = xᵢ U + Σⱼ hⱼ W + b,  over edges j → i.
    x is `initial`, the network's raw input. h is one earlier layer, or all of them side by side.
    """

    neighbours: Linear
    root: Linear

    def __init__(
        self,
        in_features: int,
        features: int,
        use_bias: bool = True,
        *,
        initial_features: int,
        key: PRNGKeyArray,
    ) -> None:
        neighbours_key, root_key = jax.random.split(key)
        self.neighbours = Linear(in_features, features, use_bias=False, key=neighbours_key)
        self.root = Linear(initial_features, features, use_bias, key=root_key)

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        initial: ops.Nodes,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        weights, features = context and context.edge_weight, self.root.features
        h = ops.narrow_side(
            graph,
            self.neighbours,
            lambda h: ops.aggregate(graph, h, "sum", weights),
            features,
        )
        return graph._replace(nodes=h + self.root(initial))


class NN4G(Stack):
    @staticmethod
    def make_conv(config: NN4GConfig, stage: Stage, key: PRNGKeyArray) -> NN4GConv | NodeLinear:
        shape = (stage.in_features, stage.features, stage.use_bias)
        if not stage.takes:  # the first has no earlier layer to read
            return NodeLinear(*shape, key=key)
        return NN4GConv(*shape, initial_features=config.blocks()[0].in_features, key=key)
