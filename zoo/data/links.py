"""Datasets whose rows are pairs of nodes: links to predict, or edges with labels."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import Dataset, Split, Target, encode_labels, plain_graph, safe_name
from zoo.data.keys import distinct_links, distinct_rows, pair_keys
from zoo.data.splits import random_parts
from zoo.data.tabular.structure import with_current_degrees
from zoo.data.typed import edges_of
from zoo.errors import InputError
from zoo.ops import Known, TypedFeatures
from zoo.schema import schema_of, sides_of

_SPLITS = 10
_LINK_SHARES, _EDGE_SHARES = (0.05, 0.1), (0.1, 0.1)  # to validate, and to test
_FEWEST_LINKS = 10
_IN_CACHE = 2**16  # pairs
_GOLDEN = np.int64(-0x61C8864680B583EB)  # 2⁶⁴ over the golden ratio, for Fibonacci hashing


def link_dataset(
    dataset: Dataset,
    relation: str | None = None,
    n_splits: int = _SPLITS,
    held: tuple[np.ndarray, np.ndarray] | None = None,
) -> Dataset:
    """A graph's edges, or one relation's, split 85/5/10; and a non-edge for each one held out.

    `held` gives the links that validate and test instead. If one part is empty, it is drawn.
    """
    graph, schema, name = dataset.graph, schema_of(dataset.graph), f"{dataset.name}-link"
    types: tuple[str, ...]
    if schema is None:
        if relation:
            raise InputError(f"{dataset.name} has no relations to choose from.")
        links, types = np.stack([graph.senders, graph.receivers], 1), ()
    else:
        if not relation:
            choices = ", ".join(map(str, schema.relations[:12]))
            raise InputError(f"Name the relation of {dataset.name} to predict, such as: {choices}.")
        chosen = schema.find(relation)
        links, types, relation = edges_of(graph, chosen), chosen[::2], str(chosen)
        name = f"{name}-{safe_name(relation)}"
        graph = graph._replace(nodes=_without_giveaways(dataset, types))
    sides = sides_of(graph, types)
    if one_type := sides[0] == sides[1]:  # then both directions of a link are held out together
        links = distinct_links(links)
    if len(links) < _FEWEST_LINKS:
        raise InputError(f"{name} has {len(links)} links, and needs {_FEWEST_LINKS} or more.")
    parts = [random_parts(len(links), _LINK_SHARES, seed) for seed in range(n_splits)]
    parts = [_as_given(links, held, one_type)] if held else parts
    held_out = len(links) - len(parts[0].train)
    absent = _non_edges(links, [side.stop - side.start for side in sides], held_out, one_type)
    splits = []
    for seed, (train, *rest) in enumerate(parts):
        others = len(links) + np.random.RandomState(seed).permutation(held_out).astype(np.int32)
        splits.append(Split(train, *map(np.append, rest, np.split(others, [len(rest[0])]))))
    labels = np.repeat(np.array([[1], [0]], np.float32), [len(links), held_out], 0)
    pairs = np.concatenate([links, absent]).astype(np.int32)
    details: dict[str, Any] = {
        "pairs": pairs,
        "types": types,
        "relation": relation,
        "source": dataset.locator,
        "has_random_split": not held or not len(held[1]),
        "degree_types": dataset.degree_types,
    }
    return Dataset(
        name, graph, labels, ("link",), tuple(splits), dataset.path, "link", "flags", **details
    )


def edge_dataset(name: str, features: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> Dataset:
    """A class, or if `labels` are floats a number, for each row of `edges`; split 80/10/10.

    Every edge carries messages, both ways. Rows that join the same two nodes share their part.
    """
    graph = plain_graph(features, edges)
    target: Target = "numbers" if labels.dtype.kind == "f" else "classes"
    if labels.shape not in ((len(edges),), (len(edges), 1)):
        raise InputError(
            f"There are {len(edges)} edges, but their labels have shape {labels.shape}"
        )
    if target == "classes":
        labels, classes = encode_labels(labels, len(edges))
        rows = np.flatnonzero(labels >= 0)
    else:
        labels, classes = labels.astype(np.float32).reshape(-1, 1), ("value",)
        if np.isinf(labels).any():
            raise InputError(f"The label of edge {np.isinf(labels).argmax()} is not finite")
        rows = np.flatnonzero(~np.isnan(labels))
    pairs = edges.astype(np.int32)
    joined, groups = np.unique(np.sort(pairs[rows], 1), axis=0, return_inverse=True)
    if len(joined) < _FEWEST_LINKS:
        raise InputError(f"Only {len(joined)} pairs have labels; it takes {_FEWEST_LINKS} or more")
    splits = tuple(
        Split(*(rows[np.isin(groups, part)].astype(np.int32) for part in drawn))
        for drawn in (random_parts(len(joined), _EDGE_SHARES, seed) for seed in range(_SPLITS))
    )
    dataset = Dataset(name, graph, labels, classes, splits, None, "edge", target, pairs=pairs)
    return dataset.replace(has_random_split=True)


def message_graph(dataset: Dataset, split: Split) -> GraphsTuple:
    """What a model may see: for links, no edge of any relation between a held-out link's nodes."""
    graph = dataset.graph
    if dataset.level != "link":
        return graph
    rows = np.concatenate(split[1:])
    held_out = numbered(dataset, graph)[rows[dataset.labels[rows, 0] == 1]]
    ends = np.stack([graph.senders, graph.receivers], 1)
    kept = ~are_among(ends, held_out, unordered=True)
    graph = graph._replace(
        senders=graph.senders[kept],
        receivers=graph.receivers[kept],
        edges=None if graph.edges is None else graph.edges[kept],
        n_edge=np.array([kept.sum()], np.int32),
    )
    return with_current_degrees(graph, dataset.degree_types)


def numbered(dataset: Dataset, graph: GraphsTuple) -> np.ndarray:
    """The dataset's pairs by their nodes' numbers in `graph`, not within their types."""
    starts = [side.start for side in sides_of(graph, dataset.types)]
    return dataset.pairs + np.array([starts], np.int32)


def known_answers(queries: np.ndarray, answers: np.ndarray, asked: np.ndarray) -> Known:
    """For each of `asked`, the answers that lie beside an equal entry of `queries`."""
    queries, answers = distinct_rows(np.stack([queries, answers], 1)).T
    bounds = (queries.searchsorted(asked, side) for side in ("left", "right"))
    return Known(*(each.astype(np.int32) for each in (*bounds, answers)))


def are_among(pairs: np.ndarray, others: np.ndarray, unordered: bool = False) -> np.ndarray:
    """`np.isin` for rows. A search misses the cache often, so a hash first rules most out."""
    listed = np.append(pair_keys(others, unordered), -1)
    listed.sort()
    bits = len(listed).bit_length() + 3
    taken, found = np.zeros(2**bits, bool), np.zeros(len(pairs), bool)

    def slots(keys: np.ndarray) -> np.ndarray:
        return keys * _GOLDEN >> 64 - bits  # a negative slot counts from the end

    def look_up(first: int) -> None:
        keys = pair_keys(pairs[first : first + _IN_CACHE], unordered)
        maybe = np.flatnonzero(taken[slots(keys)])
        keys = keys[maybe]
        found[first + maybe] = listed.take(listed.searchsorted(keys), mode="clip") == keys

    taken[slots(listed)] = True
    with ThreadPoolExecutor() as threads:
        list(threads.map(look_up, range(0, len(pairs), _IN_CACHE)))
    return found


def _without_giveaways(dataset: Dataset, types: tuple[str, ...]) -> TypedFeatures:
    """Features that were computed from a relation would tell its held-out edges."""
    nodes: TypedFeatures = dataset.graph.nodes
    leaking = {end for end, other in (types, types[::-1]) if dataset.derived.get(end) == other}
    return nodes.map(lambda table, name: table[:, :0] if name in leaking else table, nodes.types)


def _as_given(links: np.ndarray, held: tuple[np.ndarray, ...], unordered: bool) -> Split:
    """Links that `held` does not list train; an empty split is sampled from those."""
    parts = np.zeros(len(links), int)
    for part, pairs in enumerate(held, 1):
        parts[are_among(links, pairs, unordered=unordered)] = part
    if not (train := np.flatnonzero(parts == 0))[2:].size:
        raise InputError("The split leaves fewer than three links to train on.")
    for part, drawn in enumerate(random_parts(len(train), _LINK_SHARES, 0)):
        if part not in parts:
            parts[train[drawn]] = part
    return Split.from_assignments(parts)


def _non_edges(links: np.ndarray, counts: list[int], wanted: int, one_type: bool) -> np.ndarray:
    """So many different pairs, drawn evenly from those that are not links."""
    possible = counts[0] * (counts[0] - 1) // 2 if one_type else counts[0] * counts[1]
    if (free := possible - len(links)) < wanted:
        raise InputError(
            f"The graph has only {free} pairs without a link, and {wanted} are needed."
        )
    random, found = np.random.RandomState(0), np.zeros((0, 2), int)
    while len(found) < wanted:
        drawn = random.randint(0, counts, (2 * wanted * possible // free, 2))
        drawn = distinct_links(drawn) if one_type else drawn
        found = distinct_rows(np.concatenate([found, drawn[~are_among(drawn, links)]]))
    return random.permutation(found)[:wanted]
