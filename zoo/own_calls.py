"""Calling a user's module with what it asks for, in both frameworks."""

import inspect
from contextlib import AbstractContextManager
from typing import Any

from jraph import GraphsTuple

from zoo import ops
from zoo.configs.own import OwnConfig
from zoo.errors import InputError
from zoo.own import blaming


def guarded(kind: type) -> AbstractContextManager:
    return blaming(inspect.unwrap(kind.__call__).__code__.co_filename, kind.__name__)


def call(module: Any, config: OwnConfig, graph: GraphsTuple, **offered: Any) -> Any:
    """Its nodes are dense, and its edges None unless they have features or relations."""
    taken = inspect.signature(module.__call__).parameters
    if "context" not in taken and (config.drop_edge or config.pools):
        raise InputError(f"To drop edges or nodes, {type(module).__name__} must take a `context`.")
    edges = graph.edges if config.edge_features or config.relations > 1 else None
    graph = graph._replace(nodes=ops.dense(graph.nodes), edges=edges)
    with guarded(type(module)):
        return module(graph, **{name: value for name, value in offered.items() if name in taken})


def as_graph(result: Any, graph: GraphsTuple, features: int, module: Any) -> GraphsTuple:
    """From a graph, an `Output` or an array."""
    nodes = getattr(result, "nodes", getattr(result, "logits", result))
    if (shape := getattr(nodes, "shape", None)) != (graph.nodes.shape[0], features):
        found = type(nodes).__name__ if shape is None else f"the shape {shape}"
        raise InputError(
            f"{type(module).__name__} must give {features} numbers for each of the "
            f"{graph.nodes.shape[0]} nodes, not {found}. The zoo adds any readout."
        )
    return graph._replace(nodes=nodes)
