"""A user's module as the convolution of a stack."""

import inspect
from typing import Any

import equinox as eqx
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops, own_calls
from zoo.configs import Stage
from zoo.configs.own import OwnConfig
from zoo.equinox.layers import with_state
from zoo.equinox.stack import Stack


class OwnConv(eqx.nn.StatefulLayer):
    own: eqx.Module
    config: OwnConfig = eqx.field(static=True)
    features: int = eqx.field(static=True)

    def __init__(self, config: OwnConfig, stage: Stage, *, key: PRNGKeyArray) -> None:
        with own_calls.guarded(kind := config.modules["equinox"]):
            self.own = kind(**config.arguments("equinox", stage, key=key))
        self.config, self.features = config, stage.features

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Any:
        own: Any = self.own
        offered = {"context": context, "train": key is not None, "inference": key is None}
        result = own_calls.call(own, self.config, graph, **offered, key=key, state=state)
        if state is not None and "state" in inspect.signature(own.__call__).parameters:
            result, state = result
        return with_state(own_calls.as_graph(result, graph, self.features, own), state)


class Own(Stack):
    @staticmethod
    def make_conv(config: OwnConfig, stage: Stage, key: PRNGKeyArray) -> OwnConv:
        return OwnConv(config, stage, key=key)
