"""The baseline without edges."""

import equinox as eqx
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MLPConfig, Stage
from zoo.equinox.layers import Linear
from zoo.equinox.stack import Stack


class NodeLinear(eqx.Module):
    """h'ᵢ = hᵢ W + b: a layer that ignores the edges, for baselines."""

    project: Linear

    def __init__(
        self, in_features: int, features: int, use_bias: bool = True, *, key: PRNGKeyArray
    ) -> None:
        self.project = Linear(in_features, features, use_bias, key=key)

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        return graph._replace(nodes=self.project(ops.own_rows(graph, graph.nodes)))


class MLP(Stack):
    @staticmethod
    def make_conv(config: MLPConfig, stage: Stage, key: PRNGKeyArray) -> NodeLinear:
        return NodeLinear(stage.in_features, stage.features, stage.use_bias, key=key)
