"""Graphs in the text format of TUDataset (Morris et al. 2020)."""

import numpy as np

from zoo.data.dataset import Dataset, Target
from zoo.data.graphs import Columns, join_graphs, one_hot, side_by_side
from zoo.data.members import Members
from zoo.data.splits import stratified_folds
from zoo.errors import InputError

MARK = "_graph_indicator.txt"
_HIGHEST_DEGREE = 255  # with a column of its own; those above share it


def read_tu(name: str, members: Members) -> Dataset:
    """Nodes get their labels, one-hot, and their attributes or, with neither, one-hot degrees."""
    owners = members.table(MARK, columns=1)[:, 0] - 1
    ends = members.table("_A.txt", columns=2) - 1
    if not len(ends):
        raise InputError(f"{members.find('_A.txt')} lists no edge")
    labels, classes, target = _targets(members)
    _check_range(members.find(MARK), owners[:, None], len(labels), "graphs")
    _check_range(members.find("_A.txt"), ends, len(owners), "nodes")
    if (empty := np.setdiff1d(np.arange(len(labels)), owners)).size:
        raise InputError(f"Graph {empty[0] + 1} has a label, but no node in {members.find(MARK)}")

    nodes, edges = _features(members, "node", len(owners)), _features(members, "edge", len(ends))
    values = nodes.values if nodes else np.zeros((len(owners), 0))
    graph = join_graphs(owners, values, ends, edges.values if edges else None, len(labels))
    if nodes is None:
        degrees = np.bincount(graph.receivers, minlength=len(owners)).clip(max=_HIGHEST_DEGREE)
        nodes = one_hot(degrees[:, None], [f"degree {d}" for d in range(degrees.max() + 1)])
        graph = graph._replace(nodes=nodes.values)
    splits = stratified_folds(labels.reshape(len(labels), -1)[:, 0])
    features = nodes.names + (edges.names if edges else ())
    dataset = Dataset(name, graph, labels, classes, splits, None, "graph", target, features)
    return dataset.replace(folds=True, has_random_split=True)


def _targets(members: Members) -> tuple[np.ndarray, tuple[str, ...], Target]:
    if members.find("_graph_attributes.txt") and not members.find("_graph_labels.txt"):
        numbers = members.table("_graph_attributes.txt", whole=False)
        return numbers, tuple(f"attribute {k + 1}" for k in range(numbers.shape[1])), "numbers"
    classes, codes = np.unique(members.table("_graph_labels.txt", columns=1), return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{members.find('_graph_labels.txt')} holds fewer than two classes")
    return codes.ravel().astype(np.int32), tuple(map(str, classes)), "classes"


def _features(members: Members, kind: str, rows: int) -> Columns | None:
    parts = []
    if members.find(ending := f"_{kind}_labels.txt"):
        for column in members.table(ending, rows).T:
            values, codes = np.unique(column, return_inverse=True)
            parts.append(one_hot(codes[:, None], [f"{kind} label {value}" for value in values]))
    if members.find(ending := f"_{kind}_attributes.txt"):
        values = members.table(ending, rows, whole=False)
        names = (f"{kind} attribute {k + 1}" for k in range(values.shape[1]))
        parts.append(Columns(values, tuple(names)))
    return side_by_side(parts) if parts and rows else None


def _check_range(file: str | None, numbers: np.ndarray, count: int, what: str) -> None:
    if (outside := np.argwhere((numbers < 0) | (numbers >= count))).size:
        found = f"{numbers[tuple(outside[0])] + 1} in row {outside[0, 0] + 1}"
        raise InputError(f"{file} has {found}, but {what} are numbered from 1 to {count}")
