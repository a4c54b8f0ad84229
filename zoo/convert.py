"""Graphs for other libraries. `load_dataset` reads theirs."""

from typing import Any

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from zoo import ops
from zoo.data.dataset import Dataset
from zoo.data.typed import edges_of
from zoo.schema import schema_of

_MASKS = ("train_mask", "val_mask", "test_mask")


def to_scipy(data: Dataset | GraphsTuple) -> scipy.sparse.csr_array:
    """Entry (i, j) counts the edges from node i to node j."""
    graph = _graph_of(data)
    ends, count = _ends(graph), int(np.sum(graph.n_node))
    return scipy.sparse.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (count, count))


def to_networkx(data: Dataset | GraphsTuple) -> Any:
    """Features are `x`, and a node's label is `y`. Nodes of tables keep their ids.

    A typed graph has the nodes (type, id), and edges keyed by relation. A set of graphs is a list.
    """
    import networkx

    graph, found = _graph_of(data), networkx.MultiDiGraph()
    ids = data.tabular.ids if isinstance(data, Dataset) and data.tabular else {}
    ends, names = _ends(graph).T.tolist(), list[Any]()
    for kind, x in _tables(graph).items():
        own = ids.get(kind or "nodes", getattr(data, "names", None) or range(len(x)))
        names += [(kind, name) if kind else name for name in own]
        labels = _labels_by_name(data) if _has_labels(data, kind) else [None] * len(x)
        for row, y in zip(x, labels, strict=True):
            held = ({"x": row} if row.size else {}) | ({} if y is None else {"y": y})
            found.add_node(len(found), **held)
    schema = schema_of(graph)
    for number, (sender, receiver) in enumerate(ends):
        key = schema.relations[graph.edges[number]].name if schema else None
        held = {} if schema or graph.edges is None else {"x": np.asarray(graph.edges[number])}
        found.add_edge(sender, receiver, key, **held)
    is_mutual = not ((matrix := to_scipy(graph)) != matrix.T).nnz
    found = found if schema else (networkx.Graph if is_mutual else networkx.DiGraph)(found)
    parts = np.split(np.arange(len(names)), np.cumsum(graph.n_node)[:-1])
    graphs = [networkx.relabel_nodes(_part(found, part), names.__getitem__) for part in parts]
    if _has_labels(data, level="graph"):
        for each, y in zip(graphs, _labels_by_name(data), strict=True):
            each.graph["y"] = y
    return graphs if len(graphs) > 1 else graphs[0]


def to_pyg(data: Dataset | GraphsTuple) -> Any:
    """A `Data`; a `HeteroData` of a typed graph; or a list of a set of graphs.

    Labels on nodes or graphs are `y`. Those on nodes come with the first split's masks.
    """
    import torch
    from torch_geometric.data import Data, HeteroData

    def tensors(**arrays: Any) -> dict[str, Any]:
        given = {name: np.asarray(x) for name, x in arrays.items() if x is not None}
        kinds = {"i": torch.int64, "b": torch.bool}
        return {
            n: torch.tensor(x).to(kinds.get(x.dtype.kind, torch.float32)) for n, x in given.items()
        }

    graph, stores = _graph_of(data), {}
    for kind, x in _tables(graph).items():
        stores[kind] = tensors(x=x) if x.size else {"num_nodes": len(x)}
        if isinstance(data, Dataset) and _has_labels(data, kind):
            masks = (np.isin(np.arange(len(x)), part) for part in data.splits[0])
            stores[kind] |= tensors(y=data.labels, **dict(zip(_MASKS, masks, strict=True)))
    if schema := schema_of(graph):
        edges = {tuple(r): tensors(edge_index=edges_of(graph, r).T) for r in schema.relations}
        return HeteroData(dict[Any, Any](stores) | edges)
    whole: dict[str, Any] = stores[""] | tensors(edge_index=_ends(graph), edge_attr=graph.edges)
    if len(graph.n_node) == 1:
        return Data(**whole)
    firsts, sizes = np.cumsum(graph.n_node) - graph.n_node, {"x": graph.n_node}
    sizes |= {"edge_index": graph.n_edge, "edge_attr": graph.n_edge}
    whole["edge_index"] = whole["edge_index"].T - torch.tensor(firsts.repeat(graph.n_edge))[:, None]
    pieces = {n: x.split(sizes.get(n, graph.n_node).tolist()) for n, x in whole.items()}
    pieces["edge_index"] = [each.T.contiguous() for each in pieces["edge_index"]]
    if isinstance(data, Dataset) and _has_labels(data, level="graph"):
        pieces["y"] = tensors(y=data.labels)["y"].split(1)
    return [
        Data(**dict(zip(pieces, own, strict=True))) for own in zip(*pieces.values(), strict=True)
    ]


def _graph_of(data: Dataset | GraphsTuple) -> GraphsTuple:
    return data.graph if isinstance(data, Dataset) else data


def _ends(graph: GraphsTuple) -> np.ndarray:
    return (
        np.zeros((2, 0), int)
        if graph.senders is None
        else np.stack([graph.senders, graph.receivers])
    )


def _tables(graph: GraphsTuple) -> dict[str, np.ndarray]:
    """By type; a graph without types has the one type ""."""
    if isinstance(nodes := graph.nodes, ops.TypedFeatures):
        return {kind: np.asarray(nodes[kind]) for kind in nodes.types}
    return {"": np.zeros((np.sum(graph.n_node), 0)) if nodes is None else np.asarray(nodes)}


def _has_labels(data: Any, kind: str = "", level: str = "node") -> bool:
    is_labelled = isinstance(data, Dataset) and data.level == level and bool(data.splits)
    return is_labelled and (*data.types, "")[0] == kind


def _labels_by_name(data: Any) -> list[Any]:
    if data.target == "classes":
        return [data.classes[label] if label >= 0 else None for label in data.labels]
    return data.labels[:, 0].tolist() if len(data.classes) == 1 else list(data.labels)


def _part(graph: Any, nodes: np.ndarray) -> Any:
    """With its nodes in their order, which `subgraph` does not keep."""
    part = graph.__class__()
    part.add_nodes_from((node, graph.nodes[node]) for node in nodes.tolist())
    keys = {"keys": True} if graph.is_multigraph() else {}
    part.add_edges_from(graph.edges(nodes.tolist(), data=True, **keys))
    return part
