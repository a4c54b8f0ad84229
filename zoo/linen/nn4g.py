"""Neural network for graphs."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import NN4GConfig, Stage
from zoo.linen.layers import Linear
from zoo.linen.mlp import NodeLinear
from zoo.linen.stack import Stack


class NN4GConv(nn.Module):
    """NN4G layer (Micheli 2009, doi:10.1109/TNN.2008.2010350), before its activation.

    h'ᵢ = xᵢ U + Σⱼ hⱼ W + b,  over edges j → i.
    x is `initial`, the network's raw input. h is one earlier layer, or all of them side by side.
    """

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        initial: ops.Nodes,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        weights = context and context.edge_weight
        neighbours = Linear(self.features, use_bias=False, name="neighbours")
        h = ops.narrow_side(
            graph,
            neighbours,
            lambda h: ops.aggregate(graph, h, "sum", weights),
            self.features,
        )
        return graph._replace(nodes=h + Linear(self.features, self.use_bias, name="root")(initial))


class NN4G(Stack):
    @staticmethod
    def make_conv(config: NN4GConfig, stage: Stage) -> NN4GConv | NodeLinear:
        kind = NN4GConv if stage.takes else NodeLinear  # the first has no earlier layer to read
        return kind(stage.features, stage.use_bias, name="conv")
