"""A trained model as a `jax.export` file, for graphs of any size."""

from typing import Any

import jax
import jax.numpy as jnp
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import HANConfig, Pairs, TripleConfig
from zoo.data.preprocessing import preprocessed
from zoo.errors import InputError
from zoo.ops.graphs import graph_numbers
from zoo.precision import use_full_precision
from zoo.schema import Relation, Schema, sides_of
from zoo.trained import TrainedModel

FORMAT_VERSION = 1  # of the description
PLATFORMS = ("cpu", "cuda", "tpu")


def exported(model: TrainedModel) -> tuple[bytes, dict[str, Any]]:
    """The file, and a description of what goes in and comes out."""
    saved, inputs = model.checkpoint, _inputs(model)
    if getattr(saved.config, "eigenvectors", 0):
        raise InputError("A model with eigenvectors cannot be exported: SciPy computes them.")
    if isinstance(saved.config, HANConfig) and saved.config.metapaths:
        raise InputError("HAN cannot be exported: SciPy builds the graph of its metapaths.")

    def predict(*arrays: Any) -> Any:
        return _predict(model, dict(zip(inputs, arrays, strict=True)))

    scope = jax.export.SymbolicScope()
    shapes = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), kind)
        for kind, shape in inputs.values()
    ]
    with ops.use_kernels(False):
        program = jax.export.export(jax.jit(predict), platforms=PLATFORMS)(*shapes)
    description = {
        "format_version": FORMAT_VERSION,
        "inputs": [
            {"name": name, "dtype": k, "shape": shape} for name, (k, shape) in inputs.items()
        ],
        "classes": saved.classes,
        "features": saved.encoding.get("features") or saved.origin.get("features"),
        "relations": saved.layout.relations,
        "entities": saved.layout.names,
    }
    return bytes(program.serialize()), {key: value for key, value in description.items() if value}


def _inputs(model: TrainedModel) -> dict[str, tuple[str, str]]:
    """The type and the shape of each."""
    config, layout = model.checkpoint.config, model.checkpoint.layout
    found: dict[str, tuple[str, str]] = {}
    if not isinstance(config, TripleConfig):
        for number, (name, _, width) in enumerate(layout.tables):
            found |= {f"{name} nodes": ("float32", f"n{number}, {width}")} if width else {}
        if not layout.tables:
            found["nodes"] = ("float32", f"n, {config.in_features}")
        found |= dict.fromkeys(("senders", "receivers"), ("int32", "e"))
        if layout.tables:
            found["relations"] = ("int32", "e")
        elif config.edge_features:
            found["edges"] = ("float32", f"e, {config.edge_features}")
    if config.predicts == "graph":
        found["n_node"] = ("int32", "g")
    elif config.predicts != "node":
        found["pairs"] = ("int32", f"p, {2 + (config.predicts == 'triple')}")
    if width := getattr(config, "pair_features", 0):
        found["pair_features"] = ("float32", f"p, {width}")
    return found


@use_full_precision()
def _predict(model: TrainedModel, given: dict[str, Any]) -> Any:
    saved, graph = model.checkpoint, _graph(model, given)
    types, more = saved.layout.types, {}
    if "pairs" in given:
        senders, receivers, *relations = given["pairs"].T
        if types:
            first, second = (side.start for side in sides_of(graph, types))
            senders, receivers = first + senders, second + receivers
        more["pairs"] = Pairs(senders, receivers, *relations or [None, given.get("pair_features")])
    logits = model.twin.apply(model.params, model.state, graph, **more)[0].logits
    return saved.scaling.predictions(
        logits if more or not types else logits[sides_of(graph, types)[0]]
    )


def _graph(model: TrainedModel, given: dict[str, Any]) -> Any:
    saved = model.checkpoint
    if "senders" not in given:
        return None
    ends, schema = (given["receivers"], given["senders"]), None
    if layout := saved.layout.tables and saved.layout:
        tables = tuple(
            preprocessed(given[f"{name} nodes"], saved.preprocessing)
            if width
            else jnp.zeros((count, 0))
            for name, count, width in layout.tables
        )
        nodes = ops.TypedFeatures(tables, tuple(name for name, *_ in layout.tables))
        relations = tuple(map(Relation._make, layout.relations))
        schema = Schema(nodes.types, tuple(table.shape[0] for table in tables), relations)
    else:
        nodes = preprocessed(given["nodes"], saved.preprocessing)
    n_node = given.get("n_node", jnp.full(1, nodes.shape[0]))
    edges = given.get("edges", given.get("relations"))
    graph = GraphsTuple(nodes, edges, *ends, schema, n_node, None)
    owners = graph_numbers(graph)[given["receivers"]]
    graph = graph._replace(n_edge=jnp.zeros_like(n_node).at[owners].add(1))
    return graph if schema else saved.scaling.features(graph)
