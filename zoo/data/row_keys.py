"""64-bit keys that identify a labelled row in any version of a dataset."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from zoo.data.dataset import Dataset, iterate_row_chunks
from zoo.data.molecules import FEATURES as MOLECULE_FEATURES
from zoo.data.tabular.roles import GRAPHS, NODES
from zoo.schema import nodes_of

_REFINEMENT_ROUNDS = 10
_MAX_INTEGER_DIGITS = 18
# Unlike chirality, these atom features do not depend on how a SMILES string is written.
_ATOM_IDENTITY = ("AtomicNum", "FormalCharge", "TotalNumHs")


def compute_row_keys(dataset: Dataset) -> list[np.ndarray]:
    """Hash the identity of every row of `dataset.labels`.

    A node or graph is identified by its id, a molecule by its structure, and an edge, link or
    triple by its unordered endpoints. A row without an id has three keys: its index in exactly
    this feature table, its content, and its index. Checkpoints store these keys, so the hash
    functions are part of the checkpoint format.

    Args:
        dataset: A labelled dataset of any level.

    Returns:
        One or more uint64 arrays of shape `(row_count,)`, the most specific key first.
    """
    if dataset.level == "graph":
        return _compute_graph_keys(dataset)
    if dataset.level == "node":
        return _compute_node_keys(dataset, *dataset.types)
    node_types = dataset.types or (NODES, NODES)
    node_keys = {name: _compute_node_keys(dataset, name) for name in set(node_types)}
    senders, receivers = dataset.pairs.T
    endpoint_keys = zip(node_keys[node_types[0]], node_keys[node_types[1]], strict=False)
    keys = [_mix(first[senders] + second[receivers]) for first, second in endpoint_keys]
    if dataset.level == "triple" and not dataset.has_random_split:
        # A given split may separate two triples of one pair, so the exact triple goes first.
        head_keys = node_keys[NODES][0][senders]
        relation_keys = _hash_ids(dataset.classes)[dataset.labels]
        keys.insert(0, _combine(_combine(keys[0], head_keys), relation_keys))
    return keys


def _compute_node_keys(dataset: Dataset, node_type: str = NODES) -> list[np.ndarray]:
    if dataset.names:
        return [_salt(_hash_ids(dataset.names), NODES)]
    tabular = dataset.tabular
    features = dataset.graph.nodes if node_type == NODES else dataset.graph.nodes[node_type]
    if tabular:
        id_keys = _hash_ids(tabular.ids[node_type])
        if tabular.graph_indices is not None:
            id_keys = _combine(id_keys, _hash_ids(tabular.ids[GRAPHS])[tabular.graph_indices])
    else:
        node_range = nodes_of(dataset.graph, node_type)
        id_keys = _mix(np.arange(node_range.stop - node_range.start, dtype=np.uint64))
    id_keys = _salt(id_keys, node_type)
    # Degrees change with the edges, so they do not identify a node.
    if dataset.has_ids or node_type in dataset.degree_types or not features.shape[1]:
        return [id_keys]
    return _rank_positional_keys(id_keys, _salt(_hash_rows(features), node_type))


def _compute_graph_keys(dataset: Dataset) -> list[np.ndarray]:
    nodes = dataset.graph.nodes
    if dataset.features == MOLECULE_FEATURES:
        columns = [i for i, name in enumerate(dataset.features) if name.startswith(_ATOM_IDENTITY)]
        return [_hash_graphs(dataset, _hash_rows(nodes, columns))]
    ids = dataset.tabular.ids[GRAPHS] if dataset.tabular else map(str, range(len(dataset.labels)))
    id_keys = _salt(_hash_ids(ids), GRAPHS)
    if dataset.has_ids:
        return [id_keys]
    return _rank_positional_keys(id_keys, _hash_graphs(dataset, _hash_rows(nodes)))


def _rank_positional_keys(index_keys: np.ndarray, content_keys: np.ndarray) -> list[np.ndarray]:
    table_digest = hashlib.sha256(content_keys.astype("<u8").tobytes()).hexdigest()
    return [_salt(index_keys, table_digest), content_keys, index_keys]


def _hash_graphs(dataset: Dataset, colours: np.ndarray) -> np.ndarray:
    """Return each graph's Weisfeiler-Leman hash, which is invariant to the order of its nodes."""
    graph = dataset.graph
    for _ in range(_REFINEMENT_ROUNDS):
        neighbour_sums = np.zeros_like(colours)
        np.add.at(neighbour_sums, graph.receivers, colours[graph.senders])
        colours = _combine(colours, neighbour_sums)
    graph_sums = np.zeros(len(graph.n_node), np.uint64)
    np.add.at(graph_sums, np.arange(len(graph_sums)).repeat(graph.n_node), colours)
    return _salt(graph_sums, GRAPHS)


def _hash_rows(table: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
    multipliers = _mix(np.arange(table.shape[1], dtype=np.uint64))[columns] | np.uint64(1)
    sums = np.empty(len(table), np.uint64)
    for start, rows in iterate_row_chunks(table):
        bits = rows[:, columns].astype(np.float32).view(np.uint32)
        sums[start : start + len(rows)] = bits.astype(np.uint64) @ multipliers
    return _mix(sums)


def _hash_ids(ids: Iterable[str]) -> np.ndarray:
    return _mix(np.fromiter(map(_hash_id, ids), np.uint64))


def _hash_id(token: str) -> int:
    """An integer id hashes to its value, so that it matches the same index in an array."""
    is_integer = token.isascii() and token.isdecimal() and len(token) <= _MAX_INTEGER_DIGITS
    if is_integer and (token[0] != "0" or token == "0"):
        return int(token)
    digest = hashlib.blake2b(token.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _salt(keys: np.ndarray, namespace: str) -> np.ndarray:
    return _combine(keys, _hash_ids([namespace]))


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _mix(_mix(first) + second)


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function (Steele et al. 2014), a bijection on uint64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))
