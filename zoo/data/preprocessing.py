"""What is done to the features before a model sees them. It is stored with each checkpoint."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import Config, HANConfig, Preprocessing, StackConfig
from zoo.data.batching import GraphLoader
from zoo.data.metapaths import metapath_graph
from zoo.data.tables import LazyTable, take_rows

_encode = jax.jit(ops.positions, static_argnums=(1, 2))


def preprocess(graph: GraphsTuple, preprocessing: Preprocessing) -> GraphsTuple:
    return _each_table(graph, lambda x: preprocessed(np.asarray(ops.dense(x)), preprocessing))


def preprocess_lazily(graph: GraphsTuple, preprocessing: Preprocessing) -> GraphsTuple:
    """For a sampler: features on disk stay there, and are preprocessed batch by batch."""
    if not isinstance(x := graph.nodes, np.memmap) or preprocessing == Preprocessing():
        return preprocess(graph, preprocessing)
    table = LazyTable(x.shape, lambda rows: preprocessed(take_rows(x, rows), preprocessing))
    return graph._replace(nodes=table)


def preprocessed(features: Any, preprocessing: Preprocessing) -> Any:
    if not preprocessing.normalise_rows:
        return features
    sums = abs(features := features.astype(np.float32)).sum(1, keepdims=True)
    return features / (sums + (sums == 0))


def as_seen_by(config: Config, graph: GraphsTuple) -> GraphsTuple:
    """HAN sees the graph of its metapaths. Every other model sees the graph itself."""
    if isinstance(config, HANConfig) and config.metapaths:
        return metapath_graph(graph, config.metapaths.split(","))
    return graph


def prepare(graph: GraphsTuple, preprocessing: Preprocessing) -> GraphsTuple:
    """The graph on the device, with its features preprocessed and, if mostly zeros, sparse."""
    graph = preprocess(graph, preprocessing)
    return jax.device_put(_each_table(graph, lambda x: ops.compress(np.asarray(x, np.float32))))


def _each_table(graph: GraphsTuple, function: Callable) -> GraphsTuple:
    nodes = graph.nodes
    typed = isinstance(nodes, ops.TypedFeatures)
    return graph._replace(nodes=nodes.map(function) if typed else function(nodes))


def context_for(graph: GraphsTuple, config: Config) -> ops.Context | None:
    """The model's positional encodings, so that it need not compute them on every call."""
    if not isinstance(config, StackConfig) or not config.encodings:
        return None
    return ops.Context(positions=_encode(graph, config.walk_steps, config.eigenvectors))


def positions_for(graphs: GraphsTuple, config: StackConfig) -> ops.Positions | None:
    """The same for many graphs. By batches, since walks take as long as their largest graph."""
    if not config.encodings:
        return None
    parts = []
    for graph, context, *_ in GraphLoader(graphs):
        found = jax.device_get(_encode(graph, config.walk_steps, config.eigenvectors, context))
        parts.append(jax.tree.map(lambda rows, real=context.node_mask: rows[real], found))
    return jax.tree.map(lambda *rows: np.concatenate(rows), *parts)
