"""Differentiable pooling."""

from collections.abc import Callable

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops, padding
from zoo.configs import DiffPoolConfig, GraphOutput
from zoo.equinox.layers import threaded, training_key, with_state
from zoo.equinox.readout import GraphHead
from zoo.equinox.sage import SAGE


class DiffPool(eqx.nn.StatefulLayer):
    """Differentiable pooling (Ying et al. 2018, arXiv:1806.08804).

    At each level one GraphSAGE gives embeddings Z, and another the logits of assignments S; then
    X' = Sᵀ Z and A' = Sᵀ A S. The head reads out the Z of the input graph and of every level.
    The output's `penalty` holds the link and entropy losses.
    """

    embed: list[SAGE]
    assign: list[SAGE]
    readout: GraphHead
    config: DiffPoolConfig = eqx.field(static=True)
    inference: bool

    def __init__(self, config: DiffPoolConfig, *, key: PRNGKeyArray) -> None:
        keys = iter(jax.random.split(key, 2 * config.levels + 2))
        make: Callable = SAGE
        self.embed, self.assign = (
            [make(config.network(level, n), key=next(keys)) for level, n in enumerate(widths)]
            for widths in ([config.hidden] * (config.levels + 1), config.clusters())
        )
        self.readout = GraphHead(config, key=next(keys))
        self.config, self.inference = config, False

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
    ) -> GraphOutput | tuple[GraphOutput, eqx.nn.State]:
        graph, context = padding.prepare_inputs(graph, context, not self.inference)
        config, raw = self.config, graph_level.Level(graph, context)
        key = training_key(self.inference, key, config.is_random)
        keys = iter(ops.split(key, 2 * config.levels + 2))
        graph = graph_level.without_padding_edges(config, graph, context)
        found, coarse = [], list[ops.Coarse]()
        for embed, assign in zip(self.embed, [*self.assign, None], strict=True):
            z, state = threaded(embed, graph, context, state=state, key=next(keys))
            found.append(graph_level.Level(graph._replace(nodes=z.logits), context))
            if assign is not None:
                s, state = threaded(assign, graph, context, state=state, key=next(keys))
                coarse.append(ops.diff_pool(graph, z.logits, s.logits, context))
                graph, context = coarse[-1][:2]
        head = self.readout(graph_level.chosen(config, raw, found), next(keys))
        return with_state(graph_level.clustered_output(config, *head, found, coarse), state)
