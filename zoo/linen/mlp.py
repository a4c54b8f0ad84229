"""The baseline without edges."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MLPConfig, Stage
from zoo.linen.layers import Linear
from zoo.linen.stack import Stack


class NodeLinear(nn.Module):
    """h'ᵢ = hᵢ W + b: a layer that ignores the edges, for baselines."""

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
        project = Linear(self.features, self.use_bias, name="project")
        return graph._replace(nodes=project(ops.own_rows(graph, graph.nodes)))


class MLP(Stack):
    @staticmethod
    def make_conv(config: MLPConfig, stage: Stage) -> NodeLinear:
        return NodeLinear(stage.features, stage.use_bias, name="conv")
