"""A graph transformer."""

import functools
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GPSConfig, Stage
from zoo.linen.gcn import GCNConv
from zoo.linen.gin import GINConv
from zoo.linen.gine import GINEConv
from zoo.linen.layers import Linear, MaskedBatchNorm, training_key
from zoo.linen.stack import Stack


class GPSConv(nn.Module):
    """GraphGPS layer (Rampášek et al. 2022, arXiv:2205.12454), which keeps its input's width.

    u = BN(h + local(h)) + BN(h + attention(h)),  h' = BN(u + ReLU(u W₁ + b₁) W₂).
    `local` is any layer that keeps the width. Attention has `heads` heads, and runs between all
    real nodes of each graph. `dropout_rate` acts on each branch and after the ReLU.

    Biases that batch norm or the softmax would cancel are left out.
    """

    local: nn.Module
    heads: int = 4
    dropout_rate: float = 0.0
    attention_dropout_rate: float = 0.0

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        h, rate = ops.dense(graph.nodes), self.attention_dropout_rate
        key = training_key(self, train, rng, bool(self.dropout_rate or rate))
        (local_key, attention_key, *keys), width = ops.split(key, 6), h.shape[1]

        def join(name: str, h: Array, branch: Array, key: PRNGKeyArray | None) -> Array:
            total = h + ops.dropout(branch, self.dropout_rate, key, context)
            return MaskedBatchNorm(name=name)(total, context, train)

        near = self.local(graph, context, train=train, rng=local_key).nodes
        maps = (Linear(width, name == "query", name=name) for name in ("query", "key", "value"))
        q, k, v = (project(h).reshape(h.shape[0], self.heads, -1) for project in maps)
        far = ops.global_attention(graph, q, k, v, context, rate=rate, key=attention_key)
        far = Linear(width, use_bias=False, name="merge")(far.reshape(h.shape))
        u = join("local_norm", h, near, keys[0]) + join("global_norm", h, far, keys[1])

        inner = jax.nn.relu(Linear(2 * width, name="expand")(u))
        inner = ops.dropout(inner, self.dropout_rate, keys[2], context)
        fed = Linear(width, use_bias=False, name="contract")(inner)
        return graph._replace(nodes=join("norm", u, fed, keys[3]))


class GPS(Stack):
    @staticmethod
    def make_conv(config: GPSConfig, stage: Stage) -> GPSConv:
        gine = functools.partial(GINEConv, use_edges=bool(config.edge_features))
        kind: Any = {"gcn": GCNConv, "gin": GINConv, "gine": gine}[config.local]
        local = kind(stage.features, use_bias=False, parent=None)  # so stored under the GPSConv
        return GPSConv(local, config.heads, config.dropout, config.attention_dropout, name="conv")
