"""From nodes to graphs."""

from typing import cast, get_args

import flax.linen as nn
import jax
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops
from zoo.configs import ReadoutMode, StackConfig
from zoo.errors import match_name
from zoo.linen.layers import Linear


class Readout(nn.Module):
    """From the nodes of each graph to one row.

    - sum, mean, max: over its real nodes. max_mean gives the last two side by side.
    - attention: Σᵢ softmaxᵢ(hᵢ·a) hᵢ (Li et al. 2016).
    - gated: Σᵢ σ(hᵢ W + b) ⊙ (hᵢ V + c), which is `features` wide (Gilmer et al. 2017).
    """

    mode: ReadoutMode = "sum"
    features: int | None = None  # None: as wide as the nodes

    @nn.compact
    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None = None
    ) -> Float[Array, "graph feature"]:
        graph, context = ops.validate_inputs(graph, context)
        mode, h = match_name(self.mode, get_args(ReadoutMode), "mode"), graph.nodes
        if mode == "attention":
            scores = Linear(1, use_bias=False, name="gate")(h)[:, 0]
            return ops.attention_readout(graph, scores, ops.dense(h), context)
        if mode == "gated":
            gate, value = (Linear(self.features or h.shape[1], name=n) for n in ("gate", "value"))
            return ops.readout(graph, jax.nn.sigmoid(gate(h)) * value(h), "sum", context)
        return graph_level.reduce_nodes(graph, mode, context)


class GraphHead(nn.Module):
    """Readouts, then the logits.

    With `readout_layers=all` they are Σₖ dropout(readoutₖ Wₖ + bₖ), as in GIN. Otherwise the
    readouts are combined, then [linear → ReLU] → dropout → linear.
    """

    config: StackConfig

    @nn.compact
    def __call__(
        self, levels: list[graph_level.Level], key: PRNGKeyArray | None
    ) -> tuple[Array, Array]:
        """The logits and the embeddings."""
        config, mode = self.config, cast(ReadoutMode, self.config.readout)
        readouts = [
            Readout(mode, config.hidden, name=f"readouts_{k}")(*level)
            for k, level in enumerate(levels)
        ]
        h = embeddings = graph_level.embed(config, readouts)
        if config.readout_layers == "all":
            logits = [
                Linear(config.out_features, name=f"heads_{k}")(x) for k, x in enumerate(readouts)
            ]
            return graph_level.vote(logits, config.last_dropout, key, levels[0]), embeddings
        if config.head_hidden:
            h = jax.nn.relu(Linear(config.head_hidden, name="inner")(h))
        if config.head_features:
            h = Linear(config.out_features, name="heads_0")(
                graph_level.dropout(h, config.last_dropout, key, levels[0])
            )
        return h, embeddings
