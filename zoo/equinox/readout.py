"""From nodes to graphs."""

from typing import cast, get_args

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops
from zoo.configs import ReadoutMode, StackConfig
from zoo.equinox.layers import Linear
from zoo.errors import match_name


class Readout(eqx.Module):
    """From the nodes of each graph to one row.

    - sum, mean, max: over its real nodes. max_mean gives the last two side by side.
    - attention: Σᵢ softmaxᵢ(hᵢ·a) hᵢ (Li et al. 2016).
    - gated: Σᵢ σ(hᵢ W + b) ⊙ (hᵢ V + c), which is `features` wide (Gilmer et al. 2017).
    """

    gate: Linear | None
    value: Linear | None
    mode: str = eqx.field(static=True)
    features: int = eqx.field(static=True)  # of the result

    def __init__(
        self,
        in_features: int,
        mode: ReadoutMode = "sum",
        features: int | None = None,  # None: as wide as the nodes
        *,
        key: PRNGKeyArray,
    ) -> None:
        self.mode, width = match_name(mode, get_args(ReadoutMode), "mode"), features or in_features
        self.features = {"gated": width, "max_mean": 2 * in_features}.get(self.mode, in_features)
        self.gate = self.value = None
        if self.mode == "attention":
            self.gate = Linear(in_features, 1, use_bias=False, key=key)
        if self.mode == "gated":
            self.gate, self.value = (
                Linear(in_features, width, key=k) for k in jax.random.split(key)
            )

    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None = None
    ) -> Float[Array, "graph feature"]:
        graph, context = ops.validate_inputs(graph, context)
        h = graph.nodes
        if self.gate is None:
            return graph_level.reduce_nodes(graph, self.mode, context)
        if self.value is None:
            return ops.attention_readout(graph, self.gate(h)[:, 0], ops.dense(h), context)
        return ops.readout(graph, jax.nn.sigmoid(self.gate(h)) * self.value(h), "sum", context)


class GraphHead(eqx.Module):
    """Readouts, then the logits.

    With `readout_layers=all` they are Σₖ dropout(readoutₖ Wₖ + bₖ), as in GIN. Otherwise the
    readouts are combined, then [linear → ReLU] → dropout → linear.
    """

    readouts: list[Readout]
    inner: Linear | None
    heads: list[Linear]
    config: StackConfig = eqx.field(static=True)

    def __init__(self, config: StackConfig, *, key: PRNGKeyArray) -> None:
        widths, mode = config.readout_widths(), cast(ReadoutMode, config.readout)
        keys = iter(jax.random.split(key, 2 * len(widths) + 1))
        self.readouts = [Readout(n, mode, config.hidden, key=next(keys)) for n in widths]
        widths, self.inner, self.config = [each.features for each in self.readouts], None, config
        if config.readout_layers != "all":
            widths = [widths[0] if config.readout_layers == "sum" else sum(widths)]
        if config.head_hidden:
            self.inner = Linear(widths[0], config.head_hidden, key=next(keys))
            widths = [config.head_hidden]
        widths = widths if config.head_features else []
        self.heads = [Linear(n, config.out_features, key=next(keys)) for n in widths]

    def __call__(
        self, levels: list[graph_level.Level], key: PRNGKeyArray | None
    ) -> tuple[Array, Array]:
        """The logits and the embeddings."""
        config = self.config
        readouts = [read(*level) for read, level in zip(self.readouts, levels, strict=True)]
        h = embeddings = graph_level.embed(config, readouts)
        if config.readout_layers == "all":
            logits = [head(x) for head, x in zip(self.heads, readouts, strict=True)]
            return graph_level.vote(logits, config.last_dropout, key, levels[0]), embeddings
        if self.inner is not None:
            h = jax.nn.relu(self.inner(h))
        if self.heads:
            h = self.heads[0](graph_level.dropout(h, config.last_dropout, key, levels[0]))
        return h, embeddings
