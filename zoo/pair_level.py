"""The steps from nodes to pairs and triples that own no parameters, for both frameworks."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops, stacking
from zoo.configs import PairOutput, Pairs, StackConfig, TripleConfig
from zoo.ops.adjacency import ends_of
from zoo.ops.graphs import real_nodes


def own_pairs(graph: GraphsTuple) -> Pairs:
    """What a model scores unless it is given pairs: the graph's edges."""
    return Pairs(*ends_of(graph), graph.edges)


def embeddings(
    config: StackConfig, graph: GraphsTuple, context: ops.Context | None, key: PRNGKeyArray | None
) -> tuple[Array, Array | float]:
    """The last layer as it is, or a draw from the Gaussians that it describes; and a penalty."""
    if not config.variational:
        return graph.nodes, 0.0
    (mean, log_deviation), real = jnp.split(graph.nodes, 2, 1), real_nodes(graph, context)
    deviation = jnp.exp(log_deviation := jnp.minimum(log_deviation, 10))  # or it could overflow
    divergences = (mean**2 + deviation**2 - 1 - 2 * log_deviation).sum(1) / 2
    penalty = divergences.mean(where=real) / real.sum(dtype=mean.dtype)
    if key is None:
        return mean, penalty
    noise = jax.random.normal(jax.random.fold_in(key, 1), mean.shape, mean.dtype)
    return mean + deviation * noise, penalty


def dot(z: Array, pairs: Pairs) -> Array:
    return ops.edge_dot(_as_edges(z, pairs), z, z)[:, None]


def features_of(pairs: Pairs, width: int) -> Array:
    """Zeros if they have none, as when a model is initialised."""
    return (
        jnp.zeros((*jnp.shape(pairs.senders), width)) if pairs.features is None else pairs.features
    )


def mlp(
    sent: Array, received: Array, own: Any, pairs: Pairs, last: Callable, symmetric: bool
) -> Array:
    """The first layer of MLP(zᵢ ‖ zⱼ ‖ e) is a sum: of two maps per node, and the pair's `own`."""
    edges = _as_edges(sent, pairs)
    orders = (edges, edges.reversed) if symmetric else (edges,)
    inner = [ops.at_senders(e, sent) + ops.at_receivers(e, received) + own for e in orders]
    return last(sum(map(jax.nn.relu, inner)) / len(inner))


def triple_scores(scoring: ops.Scoring, entities: Array, relations: Array, pairs: Pairs) -> Array:
    """NaN for a triple that names no entity or relation of the tables."""
    if pairs.relations is None or jnp.ndim(pairs.relations) != 1:
        raise ValueError("To score triples, each pair needs the number of its relation")
    tables = (entities, entities, relations)
    rows = zip(tables, map(jnp.asarray, pairs[:3]), strict=True)
    heads, tails, own = (_look_up(table, indices) for table, indices in rows)
    return ops.score_rows(scoring, ops.query(scoring, heads, own), tails)[:, None]


def table_output(
    config: TripleConfig, entities: Array, relations: Array, pairs: Pairs
) -> PairOutput:
    if config.scoring == "rotate":  # so the angles start anywhere, and learn at the authors' rate
        relations = relations * (math.pi / config.init_range)
    if not config.reciprocal:
        relations = jnp.vstack([relations, ops.inverse_relations(config.scoring, relations)])
    entities = ops.unit_rows(entities) if config.unit_entities else entities
    logits = triple_scores(config.scoring, entities, relations, pairs)
    return PairOutput(logits, (), 0.0, (), entities, relations)


def uniform(limit: float) -> Callable[[PRNGKeyArray, tuple[int, int]], Array]:
    return lambda key, shape: jax.random.uniform(key, shape, jnp.float32, -limit, limit)


def output(
    logits: Array, relations: Array | None, z: Array, penalty: Any, layers: list[stacking.Layer]
) -> PairOutput:
    return PairOutput(*stacking.output(logits, layers)._replace(penalty=penalty), z, relations)


def _look_up(table: Array, indices: Array) -> Array:
    is_valid = (indices >= 0) & (indices < table.shape[0])
    return jnp.where(is_valid[:, None], ops.take_rows(table, indices), jnp.nan)


def _as_edges(z: Array, pairs: Pairs) -> ops.Adjacency:
    return ops.Adjacency.build(pairs.senders, pairs.receivers, z.shape[0], z.shape[0])
