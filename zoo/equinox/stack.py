"""The stack of layers behind every model. A model says only which convolution it stacks."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops, padding, pair_level, stacking
from zoo.configs import GraphOutput, Output, PairOutput, Pairs, StackConfig, Stage
from zoo.equinox.decoder import PairDecoder
from zoo.equinox.encodings import PositionEncoder
from zoo.equinox.jumping import JumpingKnowledge
from zoo.equinox.layers import (
    LayerNorm,
    Linear,
    MaskedBatchNorm,
    threaded,
    training_key,
    with_state,
)
from zoo.equinox.readout import GraphHead
from zoo.equinox.topk import TopKPool

State = eqx.nn.State | None


class Block(eqx.Module):
    """Dropout → convolution → norms → activation → residual."""

    conv: eqx.Module
    skip: Linear | None
    norm: MaskedBatchNorm | LayerNorm | None
    config: StackConfig = eqx.field(static=True)
    stage: Stage = eqx.field(static=True)

    def __init__(
        self, config: StackConfig, stage: Stage, make_conv: Callable, key: PRNGKeyArray
    ) -> None:
        conv_key, skip_key = jax.random.split(key)
        self.conv = make_conv(config, stage, conv_key)
        self.skip = self.norm = None
        if config.linear_skip:
            self.skip = Linear(stage.in_features, stage.features, use_bias=False, key=skip_key)
        if config.norm != "none" and not stage.is_output:
            self.norm = (MaskedBatchNorm if config.norm == "batch" else LayerNorm)(stage.features)
        self.config, self.stage = config, stage

    def __call__(
        self,
        h: ops.Nodes,
        place: stacking.Place,
        state: State,
        shared: stacking.Shared,
        return_attention: bool,
    ) -> tuple[Array, stacking.Layer, State]:
        config, stage = self.config, self.stage
        graph, context, key, extras = stacking.enter(config, stage, h, place, shared)
        conv = functools.partial(threaded, self.conv, graph, context, state=state, key=key)
        if return_attention:
            (result, attention), state = conv(return_attention=True, **extras)
        else:
            (result, state), attention = conv(**extras), None
        out = result.nodes
        if self.skip is not None:
            out += self.skip(ops.own_rows(graph, graph.nodes))
        if not stage.is_output:
            out = stacking.pair_norm(config, out, shared)
            if isinstance(self.norm, MaskedBatchNorm):
                out, state = self.norm(out, context, state)
            elif self.norm is not None:
                out = self.norm(out)
            out = stacking.leave(config, stage, h, out)
        return out, stacking.Layer(out, attention), state

    def scan(
        self, h: ops.Nodes, places: stacking.Place, state: State, *shared: Any
    ) -> tuple[Array, stacking.Layer, State]:
        """Run the blocks whose weights this one holds along a leading axis."""
        weights, structure = eqx.partition(self, eqx.is_array)

        def step(h: Any, own: Any) -> tuple[Array, Any]:
            weights, place, substate = own
            h, layer, substate = eqx.combine(weights, structure)(h, place, substate, *shared)
            return h, (layer, substate)

        substates = None if state is None else state.substate(self)
        h, (layers, substates) = jax.lax.scan(step, h, (weights, places, substates))
        return jnp.asarray(h), layers, None if state is None else state.update(substates)


class Stack(eqx.nn.StatefulLayer):
    """[Encoder] → `layers` × (dropout → convolution → norm → activation) → [jumping] → [head]."""

    encoder: Linear | None
    positions: PositionEncoder | None
    blocks: list[Block]
    pools: list[TopKPool]
    jumping: JumpingKnowledge | None
    readout: GraphHead | None
    head: Linear | None
    decoder: PairDecoder | None
    config: StackConfig = eqx.field(static=True)
    inference: bool

    @staticmethod
    def make_conv(config: Any, stage: Stage, key: PRNGKeyArray) -> eqx.Module:
        """One stage's convolution."""
        raise NotImplementedError

    def __init__(self, config: StackConfig, *, key: PRNGKeyArray) -> None:
        stages = config.stages()
        encoder_key, positions_key, jumping_key, head_key, *keys = jax.random.split(
            key, len(stages) + 4
        )
        self.encoder = self.positions = self.jumping = self.readout = self.head = self.decoder = (
            None
        )
        if config.encoder_features:
            self.encoder = Linear(config.in_features, config.encoder_features, key=encoder_key)
        if config.encodings:
            sizes = (config.encoding_features, config.walk_steps, config.eigenvectors)
            self.positions = PositionEncoder(*sizes, key=positions_key)
        self.blocks, self.pools = [], []
        for stage, key in zip(stages, keys, strict=True):
            make = functools.partial(Block, config, stage, self.make_conv)
            if stage.repeat == 1:
                self.blocks.append(make(key))
            else:
                self.blocks.append(eqx.filter_vmap(make)(jax.random.split(key, stage.repeat)))
            if config.pools:
                pool_key = jax.random.fold_in(key, 2)  # the block splits its key in two
                self.pools.append(TopKPool(stage.features, config.pool_ratio, key=pool_key))
        if config.jumping != "none":
            self.jumping = JumpingKnowledge(config.hidden, config.jumping, key=jumping_key)
        if config.readout != "none":
            self.readout = GraphHead(config, key=head_key)
        elif config.head_features:
            self.head = Linear(config.head_features, config.node_outputs, key=head_key)
        if config.decoder != "none":
            self.decoder = PairDecoder(config, key=jax.random.fold_in(head_key, 1))
        self.config, self.inference = config, False

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: State = None,
        key: PRNGKeyArray | None = None,
        return_attention: bool = False,
        pairs: Pairs | None = None,
    ) -> Output | GraphOutput | PairOutput | tuple[Output | GraphOutput | PairOutput, eqx.nn.State]:
        graph, context = padding.prepare_inputs(graph, context, not self.inference)
        config, stages = self.config, self.config.stages()
        key = training_key(self.inference, key, config.is_random)
        input_key, sign_key, edge_key, blocks_key, head_key = ops.split(key, 5)
        graph = graph_level.without_padding_edges(config, graph, context)
        h = ops.dropout(graph.nodes, config.first_dropout, input_key, context)
        if self.encoder is not None:
            h = ops.ACTIVATIONS[config.activation](self.encoder(h))
        if self.positions is not None:
            encoded, state = threaded(self.positions, graph, context, state=state, key=sign_key)
            h = jnp.hstack([h, encoded])

        shared = stacking.share(config, graph._replace(nodes=h), context, edge_key)
        read, layers, pooled = h, list[stacking.Layer](), list[Any]()
        for block, place in zip(self.blocks, stacking.places(stages, blocks_key), strict=True):
            run: Callable = block if block.stage.repeat == 1 else block.scan
            read = stacking.input_of(block.stage, read, h)
            read = stacking.prepare_carry(block.stage, read, place, shared, block, state)
            h, layer, state = run(read, place, state, shared, return_attention)
            h, layer = stacking.recall(h, layer, len(layers), shared)
            if self.pools:
                h, layer, shared = stacking.pool(self.pools[len(layers)], layer, shared)
                pooled.append(shared.context)
            layers.append(layer)

        if self.jumping is not None:
            h = self.jumping(stacking.states(layers))
        if self.readout is not None:
            levels = graph_level.levels(
                config, graph_level.Level(graph, context), h, layers, pooled
            )
            head = self.readout(levels, head_key)
            return with_state(graph_level.graph_output(*head, layers, pooled), state)
        if self.head is not None:
            h = self.head(ops.dropout(h, config.last_dropout, head_key, context))
        if self.decoder is None:
            return with_state(stacking.output(h, layers), state)
        z, penalty = pair_level.embeddings(config, graph._replace(nodes=h), context, head_key)
        decoded = self.decoder(z, pairs or pair_level.own_pairs(graph))
        return with_state(pair_level.output(*decoded, z, penalty, layers), state)
