"""Graph convolutional network."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GCNConfig, Stage
from zoo.linen.layers import Linear, add_bias
from zoo.linen.stack import Stack


class GCNConv(nn.Module):
    """Graph convolution (Kipf and Welling 2017, arXiv:1609.02907).

    h'ᵢ = Σⱼ hⱼ W / √(d̃ᵢ d̃ⱼ) + b,  over edges j → i and i itself.
    d̃ is the in-degree with that one self-loop, which replaces any that the graph holds.
    """

    features: int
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
        project = Linear(self.features, use_bias=False, name="project")
        h = ops.narrow_side(
            graph, project, lambda h: ops.propagate(graph, h, context), self.features
        )
        return graph._replace(nodes=add_bias(self, h) if self.use_bias else h)


class GCN(Stack):
    @staticmethod
    def make_conv(config: GCNConfig, stage: Stage) -> GCNConv:
        return GCNConv(stage.features, stage.use_bias, name="conv")
