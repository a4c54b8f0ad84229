"""GraphSAGE."""

from typing import get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, zeros
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import SageAggregator, SAGEConfig, Stage
from zoo.errors import match_name
from zoo.linen.layers import Linear, add_bias, training_key
from zoo.linen.stack import Stack


class SAGEConv(nn.Module):
    """GraphSAGE (Hamilton et al. 2017, arXiv:1706.02216).

    h'ᵢ = hᵢ Wᵣ + aᵢ Wₙ + b, where aᵢ aggregates the senders j of edges j → i:

    - mean, sum: the mean or the sum of hⱼ.
    - max: the maximum of ReLU(hⱼ Wₚ + bₚ), of width `inner_features`.
    - lstm: the last output of an LSTM of that width over at most `lstm_neighbours` of the hⱼ,
      in random order in training and in the order of the edges otherwise.
    - gcn: the mean of hⱼ and hᵢ together, and there is no Wᵣ.

    `unit_length` scales each h'ᵢ to length 1.
    """

    features: int
    aggregator: SageAggregator = "mean"
    inner_features: int | None = None  # None: the same as `features`
    lstm_neighbours: int = 25
    unit_length: bool = False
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
        aggregator = match_name(self.aggregator, get_args(SageAggregator), "aggregator")
        x, weights = graph.nodes, context and context.edge_weight
        inner = self.inner_features or self.features
        neighbours = Linear(self.features, use_bias=False, name="neighbours")
        if aggregator == "max":
            pooled = jax.nn.relu(Linear(inner, name="pool")(x))
            h = neighbours(ops.aggregate(graph, pooled, "max", weights))
        elif aggregator == "lstm":
            lstm = NeighbourLSTM(inner, self.lstm_neighbours, name="lstm")
            h = neighbours(lstm(graph, context, training_key(self, train, rng, needed=True)))
        else:
            edges, weights = (
                ops.with_self_loops(graph, weights) if aggregator == "gcn" else (graph, weights)
            )
            how: ops.Reduction = "sum" if aggregator == "sum" else "mean"
            # At equal widths, project first: training then keeps no mean, only the input.
            h = ops.narrow_side(
                graph,
                neighbours,
                lambda h: ops.aggregate(edges, h, how, weights),
                self.features - 1,
            )
        if aggregator != "gcn":
            h += Linear(self.features, use_bias=False, name="root")(ops.own_rows(graph, x))
        h = add_bias(self, h) if self.use_bias else h
        return graph._replace(nodes=ops.unit_rows(h) if self.unit_length else h)


class NeighbourLSTM(nn.Module):
    """Unlike `nn.LSTMCell`, it multiplies the input once per node, not once per edge."""

    features: int
    limit: int

    @nn.compact
    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None, key: PRNGKeyArray | None
    ) -> Float[Array, "node feature"]:
        gates = 4 * self.features
        inputs = Linear(gates, use_bias=False, name="project")(graph.nodes)
        kernel = self.param("kernel", glorot_uniform(), (self.features, gates), jnp.float32)
        bias = self.param("bias", zeros, (gates,), jnp.float32)
        weights = context and context.edge_weight
        return ops.lstm_aggregate(
            graph, inputs, kernel, bias, weights, limit=self.limit, key=key, context=context
        )


class SAGE(Stack):
    @staticmethod
    def make_conv(config: SAGEConfig, stage: Stage) -> SAGEConv:
        return SAGEConv(
            stage.features,
            config.aggregator,
            inner_features=config.hidden,
            lstm_neighbours=config.lstm_neighbours,
            unit_length=config.unit_length and not stage.is_output,
            use_bias=stage.use_bias,
            name="conv",
        )
