"""Graph convolutional network."""

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GCNConfig, Stage
from zoo.equinox.layers import Linear, add_bias, new_bias
from zoo.equinox.stack import Stack


class GCNConv(eqx.Module):
    """Graph convolution (Kipf and Welling 2017, arXiv:1609.02907).

    h'ᵢ = Σⱼ hⱼ W / √(d̃ᵢ d̃ⱼ) + b,  over edges j → i and i itself.
    d̃ is the in-degree with that one self-loop, which replaces any that the graph holds.
    """

    project: Linear
    bias: Float[Array, " feature"] | None

    def __init__(
        self, in_features: int, features: int, use_bias: bool = True, *, key: PRNGKeyArray
    ) -> None:
        self.project = Linear(in_features, features, use_bias=False, key=key)
        self.bias = new_bias(features, use_bias)

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        features = self.project.features
        h = ops.narrow_side(
            graph, self.project, lambda h: ops.propagate(graph, h, context), features
        )
        return graph._replace(nodes=add_bias(h, self.bias))


class GCN(Stack):
    @staticmethod
    def make_conv(config: GCNConfig, stage: Stage, key: PRNGKeyArray) -> GCNConv:
        return GCNConv(stage.in_features, stage.features, stage.use_bias, key=key)
