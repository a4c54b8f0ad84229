"""The edges of a table as those of a graph, and features for nodes that have no others."""

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from zoo.data.dataset import Dataset, undirected
from zoo.data.keys import firsts, halves, pair_keys
from zoo.data.tabular.features import Feature
from zoo.ops import TypedFeatures
from zoo.schema import nodes_of

_DEGREE_STEPS = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024])
STRUCTURE = Feature("structure", "structure", 6 + len(_DEGREE_STEPS) + 1)
CONSTANT = Feature("constant", "constant")


def merged_edges(
    ends: np.ndarray, n_nodes: int, directed: bool, features: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Senders, receivers and features, by receiver and without loops. Repeats get their mean."""
    if features is None and not directed:
        return *undirected(ends, n_nodes), None
    rows = np.flatnonzero(ends[:, 0] != ends[:, 1])
    pairs = ends[rows]
    keys = pair_keys(pairs[:, ::-1])
    if not directed:
        keys, rows = np.append(keys, pair_keys(pairs)), np.tile(rows, 2)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.append(np.flatnonzero(firsts(keys)), len(keys))
    if features is not None:
        counts, shape = np.diff(starts), (len(starts) - 1, len(ends))
        shares = (1 / counts).astype(np.float32).repeat(counts)
        features = scipy.sparse.csr_array((shares, rows[order], starts), shape) @ features
    receivers, senders = halves(keys[starts[:-1]]).copy()
    return senders, receivers, features


def degree_profiles(graph: GraphsTuple) -> np.ndarray:
    """Each node's degrees, and its neighbours' (Cai and Wang 2018); then its degree, one-hot."""
    senders, receivers = graph.senders.astype(np.intp), graph.receivers.astype(np.intp)
    count = int(graph.n_node.sum())
    degree, out_degree = (np.bincount(ends, minlength=count) for ends in (receivers, senders))
    own = np.log1p(degree, dtype=np.float32) / 2
    theirs, table = own[senders], np.zeros((STRUCTURE.width, count), np.float32)
    mean, square = (np.bincount(receivers, x, count) / degree.clip(1) for x in (theirs, theirs**2))
    table[:4] = own, np.log1p(out_degree) / 2, mean, np.sqrt((square - mean**2).clip(0))
    np.maximum.at(table[4], receivers, theirs)
    table[5] = table[4]
    np.minimum.at(table[5], receivers, theirs)
    table[6 + _DEGREE_STEPS.searchsorted(degree, "right"), np.arange(count)] = 1
    return np.ascontiguousarray(table.T)


def with_current_degrees(graph: GraphsTuple, degree_types: tuple[str, ...]) -> GraphsTuple:
    """Recompute degree features after edges were removed, so that they do not reveal those edges.

    Args:
        graph: The graph with its remaining edges.
        degree_types: The node types whose first feature columns are `degree_profiles`.

    Returns:
        The graph with those columns recomputed.
    """
    if not degree_types:
        return graph
    profiles = degree_profiles(graph)

    def update_table(table: np.ndarray, name: str = degree_types[0]) -> np.ndarray:
        if name not in degree_types:
            return table
        return np.hstack([profiles[nodes_of(graph, name)], table[:, STRUCTURE.width :]])

    nodes = graph.nodes
    if isinstance(nodes, TypedFeatures):
        return graph._replace(nodes=nodes.map(update_table, nodes.types))
    return graph._replace(nodes=update_table(nodes))


def without_structure(dataset: Dataset) -> Dataset:
    """For a baseline, which must not see the edges through their degrees either."""
    if not (tabular := dataset.tabular):
        return dataset
    features, nodes = dict(tabular.encoding["features"]), dataset.graph.nodes
    made = [name for name, own in features.items() if own[0]["kind"] == STRUCTURE.kind]
    if not made:
        return dataset

    def blind(table: np.ndarray, name: str = made[0]) -> np.ndarray:
        rest = table[:, STRUCTURE.width :]
        return np.insert(rest, 0, 1, axis=1) if name in made else table

    nodes = nodes.map(blind, nodes.types) if isinstance(nodes, TypedFeatures) else blind(nodes)
    features |= {name: [CONSTANT._asdict()] for name in made}
    tabular = tabular._replace(encoding=tabular.encoding | {"features": features})
    graph = dataset.graph._replace(nodes=nodes)
    return dataset.replace(graph=graph, tabular=tabular, degree_types=())
