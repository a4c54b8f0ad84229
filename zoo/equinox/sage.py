"""GraphSAGE."""

from typing import get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import SageAggregator, SAGEConfig, Stage
from zoo.equinox.layers import Linear, add_bias, new_bias, training_key
from zoo.equinox.stack import Stack
from zoo.errors import match_name


class SAGEConv(eqx.Module):
    """GraphSAGE (Hamilton et al. 2017, arXiv:1706.02216).

    h'ᵢ = hᵢ Wᵣ + aᵢ Wₙ + b, where aᵢ aggregates the senders j of edges j → i:

    - mean, sum: the mean or the sum of hⱼ.
    - max: the maximum of ReLU(hⱼ Wₚ + bₚ), of width `inner_features`.
    - lstm: the last output of an LSTM of that width over at most `lstm_neighbours` of the hⱼ,
      in random order in training and in the order of the edges otherwise.
    - gcn: the mean of hⱼ and hᵢ together, and there is no Wᵣ.

    `unit_length` scales each h'ᵢ to length 1.
    """

    neighbours: Linear
    root: Linear | None
    pool: Linear | None
    lstm: "NeighbourLSTM | None"
    bias: Float[Array, " feature"] | None
    reduction: ops.Reduction = eqx.field(static=True)
    unit_length: bool = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        in_features: int,
        features: int,
        aggregator: SageAggregator = "mean",
        inner_features: int | None = None,  # None: the same as `features`
        lstm_neighbours: int = 25,
        unit_length: bool = False,
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        kind = match_name(aggregator, get_args(SageAggregator), "aggregator")
        neighbours_key, root_key, inner_key = jax.random.split(key, 3)
        inner = inner_features or features
        width = inner if kind in ("max", "lstm") else in_features
        self.neighbours = Linear(width, features, use_bias=False, key=neighbours_key)
        self.root = self.pool = self.lstm = None
        if kind == "max":
            self.pool = Linear(in_features, inner, key=inner_key)
        elif kind == "lstm":
            self.lstm = NeighbourLSTM(in_features, inner, lstm_neighbours, key=inner_key)
        if kind != "gcn":
            self.root = Linear(in_features, features, use_bias=False, key=root_key)
        self.bias = new_bias(features, use_bias)
        self.reduction = "sum" if kind == "sum" else "mean"
        self.unit_length, self.inference = unit_length, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        x, weights = graph.nodes, context and context.edge_weight
        if self.pool is not None:
            pooled = jax.nn.relu(self.pool(x))
            h = self.neighbours(ops.aggregate(graph, pooled, "max", weights))
        elif self.lstm is not None:
            key = training_key(self.inference, key, needed=True)
            h = self.neighbours(self.lstm(graph, context, key))
        else:
            edges, weights = (
                ops.with_self_loops(graph, weights) if self.root is None else (graph, weights)
            )
            # At equal widths, project first: training then keeps no mean, only the input.
            widest = self.neighbours.features - 1
            h = ops.narrow_side(
                graph,
                self.neighbours,
                lambda h: ops.aggregate(edges, h, self.reduction, weights),
                widest,
            )
        if self.root is not None:
            h += self.root(ops.own_rows(graph, x))
        h = add_bias(h, self.bias)
        return graph._replace(nodes=ops.unit_rows(h) if self.unit_length else h)


class NeighbourLSTM(eqx.Module):
    """Unlike `eqx.nn.LSTMCell`, it multiplies the input once per node, not once per edge."""

    project: Linear
    kernel: Float[Array, "feature 4*feature"]
    bias: Float[Array, " 4*feature"]
    limit: int = eqx.field(static=True)

    def __init__(self, in_features: int, features: int, limit: int, *, key: PRNGKeyArray) -> None:
        project_key, kernel_key = jax.random.split(key)
        gates = 4 * features
        self.project = Linear(in_features, gates, use_bias=False, key=project_key)
        self.kernel = glorot_uniform()(kernel_key, (features, gates), jnp.float32)
        self.bias = jnp.zeros(gates, jnp.float32)
        self.limit = limit

    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None, key: PRNGKeyArray | None
    ) -> Float[Array, "node feature"]:
        inputs, weights = self.project(graph.nodes), context and context.edge_weight
        return ops.lstm_aggregate(
            graph,
            inputs,
            self.kernel,
            self.bias,
            weights,
            limit=self.limit,
            key=key,
            context=context,
        )


class SAGE(Stack):
    @staticmethod
    def make_conv(config: SAGEConfig, stage: Stage, key: PRNGKeyArray) -> SAGEConv:
        return SAGEConv(
            stage.in_features,
            stage.features,
            config.aggregator,
            inner_features=config.hidden,
            lstm_neighbours=config.lstm_neighbours,
            unit_length=config.unit_length and not stage.is_output,
            use_bias=stage.use_bias,
            key=key,
        )
