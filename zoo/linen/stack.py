"""The stack of layers behind every model. A model says only which convolution it stacks."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops, padding, pair_level, stacking
from zoo.configs import GraphOutput, Output, PairOutput, Pairs, StackConfig, Stage
from zoo.linen.decoder import PairDecoder
from zoo.linen.encodings import PositionEncoder
from zoo.linen.jumping import JumpingKnowledge
from zoo.linen.layers import LayerNorm, Linear, MaskedBatchNorm, training_key
from zoo.linen.readout import GraphHead
from zoo.linen.topk import TopKPool


class Block(nn.Module):
    """Dropout → convolution → norms → activation → residual, in the shape of a step of a scan."""

    config: StackConfig
    stage: Stage
    make_conv: Callable[[Any, Stage], nn.Module]
    train: bool
    return_attention: bool

    @nn.compact
    def __call__(
        self, h: ops.Nodes, place: stacking.Place, shared: stacking.Shared
    ) -> tuple[Array, stacking.Layer]:
        config, stage, conv = self.config, self.stage, self.make_conv(self.config, self.stage)
        graph, context, key, extras = stacking.enter(config, stage, h, place, shared)
        extras |= {"train": self.train, "rng": key}
        if self.return_attention:
            result, attention = conv(graph, context, return_attention=True, **extras)
        else:
            result, attention = conv(graph, context, **extras), None
        out = result.nodes
        if config.linear_skip:
            out += Linear(stage.features, use_bias=False, name="skip")(
                ops.own_rows(graph, graph.nodes)
            )
        if not stage.is_output:
            out = stacking.pair_norm(config, out, shared)
            if config.norm == "batch":
                out = MaskedBatchNorm(name="norm")(out, context, self.train)
            elif config.norm == "layer":
                out = LayerNorm(name="norm")(out)
            out = stacking.leave(config, stage, h, out)
        return out, stacking.Layer(out, attention)


class Stack(nn.Module):
    """[Encoder] → `layers` × (dropout → convolution → norm → activation) → [jumping] → [head]."""

    config: StackConfig

    @staticmethod
    def make_conv(config: Any, stage: Stage) -> nn.Module:
        """One stage's convolution, named "conv"."""
        raise NotImplementedError

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
        return_attention: bool = False,
        pairs: Pairs | None = None,
    ) -> Output | GraphOutput | PairOutput:
        graph, context = padding.prepare_inputs(graph, context, train)
        config, stages = self.config, self.config.stages()
        key = training_key(self, train, rng, config.is_random)
        input_key, sign_key, edge_key, blocks_key, head_key = ops.split(key, 5)
        graph = graph_level.without_padding_edges(config, graph, context)
        h = ops.dropout(graph.nodes, config.first_dropout, input_key, context)
        if config.encoder_features:
            h = Linear(config.encoder_features, name="encoder")(h)
            h = ops.ACTIVATIONS[config.activation](h)
        if config.encodings:
            sizes = (config.encoding_features, config.walk_steps, config.eigenvectors)
            positions = PositionEncoder(*sizes, name="positions")
            h = jnp.hstack([h, positions(graph, context, train=train, rng=sign_key)])

        shared = stacking.share(config, graph._replace(nodes=h), context, edge_key)
        read, layers, pooled = h, list[stacking.Layer](), list[Any]()
        for stage, place in zip(stages, stacking.places(stages, blocks_key), strict=True):
            kind = Block if stage.repeat == 1 else _ScannedBlock
            name = f"blocks_{len(layers)}"
            block = kind(config, stage, self.make_conv, train, return_attention, name=name)
            read = stacking.input_of(stage, read, h)
            read = stacking.prepare_carry(stage, read, place, shared, self.variables)
            h, layer = block(read, place, shared)
            h, layer = stacking.recall(h, layer, len(layers), shared)
            if config.pools:
                pool = TopKPool(config.pool_ratio, name=f"pools_{len(layers)}")
                h, layer, shared = stacking.pool(pool, layer, shared)
                pooled.append(shared.context)
            layers.append(layer)

        if config.jumping != "none":
            h = JumpingKnowledge(config.jumping, name="jumping")(stacking.states(layers))
        if config.readout != "none":
            levels = graph_level.levels(
                config, graph_level.Level(graph, context), h, layers, pooled
            )
            head = GraphHead(config, name="readout")(levels, head_key)
            return graph_level.graph_output(*head, layers, pooled)
        if config.head_features:
            h = ops.dropout(h, config.last_dropout, head_key, context)
            h = Linear(config.node_outputs, name="head")(h)
        if config.decoder == "none":
            return stacking.output(h, layers)
        z, penalty = pair_level.embeddings(config, graph._replace(nodes=h), context, head_key)
        decoded = PairDecoder(config, name="decoder")(z, pairs or pair_level.own_pairs(graph))
        return pair_level.output(*decoded, z, penalty, layers)


_ScannedBlock = nn.scan(
    Block,
    variable_axes={"params": 0, "batch_stats": 0},
    split_rngs={"params": True, "dropout": True},
    in_axes=(0, nn.broadcast),
)
