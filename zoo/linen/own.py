"""A user's module as the convolution of a stack."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops, own_calls
from zoo.configs import Stage
from zoo.configs.own import OwnConfig
from zoo.linen.stack import Stack


class OwnConv(nn.Module):
    config: OwnConfig
    stage: Stage

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        with own_calls.guarded(kind := self.config.modules["linen"]):
            own = kind(**self.config.arguments("linen", self.stage), name="own")
        offered = {"context": context, "train": train, "deterministic": not train, "rng": rng}
        result = own_calls.call(own, self.config, graph, **offered)
        return own_calls.as_graph(result, graph, self.stage.features, own)


class Own(Stack):
    @staticmethod
    def make_conv(config: OwnConfig, stage: Stage) -> OwnConv:
        return OwnConv(config, stage, name="conv")
