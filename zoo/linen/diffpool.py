"""Differentiable pooling."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import graph_level, ops, padding
from zoo.configs import DiffPoolConfig, GraphOutput
from zoo.linen.layers import training_key
from zoo.linen.readout import GraphHead
from zoo.linen.sage import SAGE


class DiffPool(nn.Module):
    """Differentiable pooling (Ying et al. 2018, arXiv:1806.08804).

    At each level one GraphSAGE gives embeddings Z, and another the logits of assignments S; then
    X' = Sᵀ Z and A' = Sᵀ A S. The head reads out the Z of the input graph and of every level.
    The output's `penalty` holds the link and entropy losses.
    """

    config: DiffPoolConfig

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphOutput:
        graph, context = padding.prepare_inputs(graph, context, train)
        config, raw = self.config, graph_level.Level(graph, context)
        key = training_key(self, train, rng, config.is_random)
        keys = iter(ops.split(key, 2 * config.levels + 2))
        graph = graph_level.without_padding_edges(config, graph, context)
        found, coarse = [], list[ops.Coarse]()
        for level, clusters in enumerate([*config.clusters(), 0]):
            embed = SAGE(config.network(level, config.hidden), name=f"embed_{level}")
            z = embed(graph, context, train=train, rng=next(keys)).logits
            found.append(graph_level.Level(graph._replace(nodes=z), context))
            if clusters:
                assign = SAGE(config.network(level, clusters), name=f"assign_{level}")
                logits = assign(graph, context, train=train, rng=next(keys)).logits
                coarse.append(ops.diff_pool(graph, z, logits, context))
                graph, context = coarse[-1][:2]
        head = GraphHead(config, name="readout")(graph_level.chosen(config, raw, found), next(keys))
        return graph_level.clustered_output(config, *head, found, coarse)
