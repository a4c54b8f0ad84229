"""Predict, then propagate."""

import equinox as eqx
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import APPNPConfig, Stage
from zoo.equinox.layers import (
    Linear,
    training_key,
)
from zoo.equinox.stack import Stack


class APPNPConv(eqx.Module):
    """A linear map, then personalised PageRank (Gasteiger et al. 2019, arXiv:1810.05997).

    Z⁰ = H W + b;  then `hops` times Z ← (1 − α) Â Z + α Z⁰,  with the Â of `GCNConv`.
    `dropout_rate` acts on the entries of Â, afresh at each hop.
    """

    project: Linear
    hops: int = eqx.field(static=True)
    alpha: float = eqx.field(static=True)
    dropout_rate: float = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        in_features: int,
        features: int,
        hops: int = 10,
        alpha: float = 0.1,
        dropout_rate: float = 0.0,
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        self.project = Linear(in_features, features, use_bias, key=key)
        self.hops, self.alpha, self.dropout_rate, self.inference = hops, alpha, dropout_rate, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        rate, key = self.dropout_rate, training_key(self.inference, key, bool(self.dropout_rate))
        z = self.project(graph.nodes)
        z = ops.diffuse(graph, z, self.hops, context, alpha=self.alpha, rate=rate, key=key)
        return graph._replace(nodes=z)


class APPNP(Stack):
    @staticmethod
    def make_conv(config: APPNPConfig, stage: Stage, key: PRNGKeyArray) -> APPNPConv:
        return APPNPConv(stage.in_features, **config.conv_options(stage), key=key)
