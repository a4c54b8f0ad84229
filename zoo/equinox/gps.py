"""A graph transformer."""

import functools
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GPSConfig, Stage
from zoo.equinox.gcn import GCNConv
from zoo.equinox.gin import GINConv
from zoo.equinox.gine import GINEConv
from zoo.equinox.layers import (
    Linear,
    MaskedBatchNorm,
    threaded,
    training_key,
    with_state,
)
from zoo.equinox.stack import Stack


class GPSConv(eqx.nn.StatefulLayer):
    """GraphGPS layer (Rampášek et al. 2022, arXiv:2205.12454), which keeps its input's width.

    u = BN(h + local(h)) + BN(h + attention(h)),  h' = BN(u + ReLU(u W₁ + b₁) W₂).
    `local` is any layer that keeps the width. Attention has `heads` heads, and runs between all
    real nodes of each graph. `dropout_rate` acts on each branch and after the ReLU.

    Biases that batch norm or the softmax would cancel are left out.
    """

    local: eqx.Module
    query: Linear
    key: Linear
    value: Linear
    merge: Linear
    expand: Linear
    contract: Linear
    local_norm: MaskedBatchNorm
    global_norm: MaskedBatchNorm
    norm: MaskedBatchNorm
    heads: int = eqx.field(static=True)
    dropout_rate: float = eqx.field(static=True)
    attention_dropout_rate: float = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        features: int,
        local: eqx.Module,
        heads: int = 4,
        dropout_rate: float = 0.0,
        attention_dropout_rate: float = 0.0,
        *,
        key: PRNGKeyArray,
    ) -> None:
        query_key, expand_key, contract_key, *keys = jax.random.split(key, 6)
        self.local, self.query = local, Linear(features, features, key=query_key)
        self.key, self.value, self.merge = (Linear(features, features, False, key=k) for k in keys)
        self.expand = Linear(features, 2 * features, key=expand_key)
        self.contract = Linear(2 * features, features, use_bias=False, key=contract_key)
        self.local_norm, self.global_norm, self.norm = map(MaskedBatchNorm, [features] * 3)
        self.dropout_rate, self.attention_dropout_rate = dropout_rate, attention_dropout_rate
        self.heads, self.inference = heads, False

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple | tuple[GraphsTuple, eqx.nn.State]:
        h, rate = ops.dense(graph.nodes), self.attention_dropout_rate
        key = training_key(self.inference, key, bool(self.dropout_rate or rate))
        local_key, attention_key, *keys = ops.split(key, 6)

        def join(norm: MaskedBatchNorm, h: Array, branch: Array, key: PRNGKeyArray | None) -> Array:
            nonlocal state
            total, state = norm(
                h + ops.dropout(branch, self.dropout_rate, key, context), context, state
            )
            return total

        near, state = threaded(self.local, graph, context, state=state, key=local_key)
        maps = (self.query, self.key, self.value)
        q, k, v = (project(h).reshape(h.shape[0], self.heads, -1) for project in maps)
        far = ops.global_attention(graph, q, k, v, context, rate=rate, key=attention_key)
        far = self.merge(far.reshape(h.shape))
        u = join(self.local_norm, h, near.nodes, keys[0]) + join(self.global_norm, h, far, keys[1])

        inner = ops.dropout(jax.nn.relu(self.expand(u)), self.dropout_rate, keys[2], context)
        out = join(self.norm, u, self.contract(inner), keys[3])
        return with_state(graph._replace(nodes=out), state)


class GPS(Stack):
    @staticmethod
    def make_conv(config: GPSConfig, stage: Stage, key: PRNGKeyArray) -> GPSConv:
        local_key, key = jax.random.split(key)
        gine = functools.partial(GINEConv, edge_features=config.edge_features)
        kind: Any = {"gcn": GCNConv, "gin": GINConv, "gine": gine}[config.local]
        local = kind(stage.features, stage.features, use_bias=False, key=local_key)
        options = (config.heads, config.dropout, config.attention_dropout)
        return GPSConv(stage.features, local, *options, key=key)
