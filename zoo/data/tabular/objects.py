"""The tables of other libraries' objects. No library is imported that the caller has not."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from zoo.data.tabular.roles import EDGES, GRAPHS, NODES, PLAIN, Roles, Tables, is_path
from zoo.data.tabular.sheet import Frame, as_text
from zoo.errors import InputError
from zoo.schema import Relation

Columns = dict[str, Any]
LABEL = "y"  # PyG's name for it


def tables_of(data: Any, roles: Roles) -> Tables | None:
    """None unless it is a graph, or a sequence of them."""
    if scipy.sparse.issparse(data):
        return _from_matrix(data, roles)
    if _is(data, "torch_geometric.data", "HeteroData"):
        return _from_typed_pyg(data)
    if _is(data, "torch_geometric.data", "Batch"):
        data = data.to_data_list()
    is_sequence = isinstance(data, list | tuple) or _is(data, "torch_geometric.data", "Dataset")
    graphs = list(data) if is_sequence else [data]
    if not graphs or not (_is(graphs[0], "networkx", "Graph") or is_pyg(graphs[0])):
        return None
    if roles.nodes is not None:
        raise InputError("These graphs have their own nodes, so `nodes` cannot be given too.")
    if is_pyg(graphs[0]):
        return _from_pyg(graphs, is_sequence)
    tables = from_networkx(dict(enumerate(graphs)), is_sequence, "the graph")
    return tables._replace(has_positional_ids=is_sequence)


def is_pyg(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    return any(_is(first, "torch_geometric.data", n) for n in ("Data", "HeteroData", "Dataset"))


def columns_of(table: Any) -> Columns:
    """Of a mapping, or a table of pandas, Polars or Arrow."""
    if _is(table, "pandas", "DataFrame") and (table.index.name or table.index.dtype.kind == "O"):
        table = table.reset_index(allow_duplicates=True)
    if isinstance(table, Mapping):
        return {name: _dense(cells) for name, cells in table.items()}
    names = getattr(table, "column_names" if _is(table, "pyarrow", "Table") else "columns", None)
    if names is None:
        raise InputError(f"A table is a path, a DataFrame or a dict, not a {type(table).__name__}.")
    if len(set(names)) < len(names):
        raise InputError(f"Two columns have one name, among: {', '.join(map(str, names))}.")
    return {name: table[name] for name in names}


def from_networkx(graphs: Mapping[Any, Any], several: bool, name: str) -> Tables:
    nodes, edges, whole = list[Columns](), list[Columns](), list[Columns]()
    for title, graph in graphs.items():
        owner = {"graph": title} if several else {}
        own = dict(graph.graph)
        node_default, edge_default = own.pop("node_default", {}), own.pop("edge_default", {})
        whole.append(_keyed(owner, own))
        for node, held in graph.nodes(data=True):
            nodes.append(_keyed(owner | {"id": as_text(node)}, node_default | held))
        for sender, receiver, held in graph.edges(data=True):
            ends = {"source": as_text(sender), "target": as_text(receiver)}
            edges.append(_keyed(owner | ends, edge_default | held))

    def frame(what: str, rows: list[Columns]) -> Frame:
        titles = dict.fromkeys(title for row in rows for title in row)
        return Frame(f"{name} ({what})", {t: [row.get(t) for row in rows] for t in titles})

    described = frame(GRAPHS, whole) if several else None
    return Tables({NODES: frame(NODES, nodes)}, {PLAIN: frame(EDGES, edges)}, described)


def _keyed(keys: Columns, attributes: Columns) -> Columns:
    return keys | {f"{k} attribute" if k in keys else str(k): v for k, v in attributes.items()}


def _is(value: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def _dense(cells: Any) -> Any:
    return cells.toarray() if scipy.sparse.issparse(cells) else cells


def _from_matrix(matrix: Any, roles: Roles) -> Tables:
    """Row i of `nodes` is node i."""
    entries, count = scipy.sparse.coo_array(matrix), matrix.shape[0]
    if matrix.shape != (count, count) or is_path(roles.nodes):
        raise InputError("Give a square matrix, and as `nodes` a table in memory or nothing.")
    kept = entries.data != 0
    edges = {"source": entries.row[kept], "target": entries.col[kept]}
    edges |= {"weight": entries.data[kept]} if (entries.data[kept] != 1).any() else {}
    is_array = isinstance(roles.nodes, np.ndarray) or scipy.sparse.issparse(roles.nodes)
    given = columns_of(
        {"x": roles.nodes} if is_array else {} if roles.nodes is None else roles.nodes
    )
    nodes = Frame(NODES, {"id": np.arange(count)} | given)
    [ids] = nodes.filled(nodes.require(roles.id or "id", "which `id` names"))
    edges |= {end: ids.texts[ids.codes][edges[end]] for end in ("source", "target")}
    has_ids = bool(roles.id) or "id" in given
    return Tables({NODES: nodes}, {PLAIN: Frame(EDGES, edges)}, has_positional_ids=not has_ids)


def _from_pyg(graphs: Sequence[Any], several: bool) -> Tables:
    on_graphs = several and any(_rows(each.y) != each.num_nodes for each in graphs)
    parts = [(_pyg_nodes(each, not on_graphs), _pyg_edges(each)) for each in graphs]
    nodes, edges = (_stacked(tables, several) for tables in zip(*parts, strict=True))
    whole = {"graph": np.arange(len(graphs))}
    if on_graphs and graphs[0].y is not None:
        whole[LABEL] = _labels(np.stack([_array(each.y).ravel() for each in graphs]))
    described = Frame(GRAPHS, whole) if several else None
    tables = Tables({NODES: Frame(NODES, nodes)}, {PLAIN: Frame(EDGES, edges)}, described)
    return tables._replace(has_positional_ids=True)


def _from_typed_pyg(data: Any) -> Tables:
    """Relations that only reverse another are added again later."""
    nodes = {name: Frame(name, _pyg_nodes(data[name], True)) for name in sorted(data.node_types)}
    inverses = {(receiver, f"rev_{name}", sender) for sender, name, receiver in data.edge_types}
    relations = sorted(map(Relation._make, set(data.edge_types) - inverses))
    edges = {r: Frame(str(r), _pyg_edges(data[tuple(r)])) for r in relations}
    return Tables(nodes, edges, has_positional_ids=True)


def _pyg_nodes(store: Any, labelled: bool) -> Columns:
    found: Columns = {"id": np.arange(store.num_nodes)}
    found |= {"x": _array(store.x).reshape(store.num_nodes, -1)} if "x" in store else {}
    if labelled and LABEL in store:
        found[LABEL] = _labels(_array(store[LABEL]))
    for mask in ("train_mask", "val_mask", "test_mask"):
        if labelled and mask in store:  # of several splits, the first
            found[mask] = _array(store[mask]).reshape(store.num_nodes, -1)[:, 0]
    return found


def _pyg_edges(store: Any) -> Columns:
    found = dict(zip(("source", "target"), _array(store.edge_index), strict=True))
    return found | {n: _array(store[n]) for n in ("edge_attr", "edge_weight") if n in store}


def _labels(y: np.ndarray) -> np.ndarray:
    """Negative whole numbers mean none, unless the classes are -1 and 1."""
    y = y.ravel() if y.size == len(y) else y
    if y.dtype.kind != "i" or np.isin(y, (-1, 1)).all():
        return y
    return np.where(y < 0, np.nan, y)


def _stacked(tables: Sequence[Columns], several: bool) -> Columns:
    owners = np.arange(len(tables)).repeat([len(next(iter(each.values()))) for each in tables])
    whole = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
    return ({"graph": owners} if several else {}) | whole


def _rows(tensor: Any) -> int:
    return 0 if tensor is None else len(np.atleast_1d(_array(tensor)))


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().to_dense().numpy()
