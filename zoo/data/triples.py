"""Knowledge graphs as datasets."""

import collections
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import TEST, TRAIN, VALIDATION, Dataset, Split
from zoo.data.keys import distinct_rows, pair_keys
from zoo.data.links import edge_dataset
from zoo.data.splits import random_parts
from zoo.data.typed import assemble
from zoo.errors import InputError
from zoo.ops import TypedFeatures
from zoo.schema import Relation

ENTITY = "entity"
_SHARES, _FEWEST = (0.1, 0.1), 3

Rows = Sequence[Sequence[str]]


def triple_dataset(name: str, parts: Sequence[Rows]) -> Dataset:
    """From one list of (head, relation, tail), which is split 80/10/10; or from the three parts.

    Names are numbered in sorted order, so the order of the rows does not matter.
    """
    heads, kinds, tails = ([row[n] for part in parts for row in part] for n in range(3))
    entities, relations = sorted({*heads, *tails}), sorted(set(kinds))
    for names in (entities, relations):
        _mention_lookalikes(name, names)
    columns = (_numbers(heads, entities), _numbers(tails, entities), _numbers(kinds, relations))
    ends = np.cumsum([len(part) for part in parts])[:-1]
    found = [distinct_rows(part) for part in np.split(np.stack(columns, 1), ends)]
    triples = np.concatenate(found).astype(np.int32)
    if len(triples) < _FEWEST:
        raise InputError(f"It has {len(triples)} triples, and needs {_FEWEST} or more")
    if len(distinct_rows(triples)) < len(triples):
        ((head, tail, kind), _), *_ = collections.Counter(map(tuple, triples)).most_common(1)
        shared = (entities[head], relations[kind], entities[tail])
        raise InputError(f"The triple {shared} is in more than one of train, valid and test")
    if len(parts) == 1:
        split = _sample_split(triples)
    else:
        ends = np.cumsum([len(part) for part in found])[:-1]
        split = Split(*np.split(np.arange(len(triples), dtype=np.int32), ends))
    graph = knowledge_graph(len(entities), relations, triples[split.train])
    details: dict[str, Any] = {"level": "triple", "pairs": triples[:, :2], "names": tuple(entities)}
    details["has_random_split"] = len(parts) == 1
    return Dataset(name, graph, triples[:, 2], tuple(relations), (split,), **details)


def with_triple_split(dataset: Dataset, split: Split) -> Dataset:
    """Replace the split of a knowledge graph.

    Args:
        dataset: A dataset of triples.
        split: Row indices into `dataset.pairs`.

    Returns:
        The dataset with that split, and with a graph of only its training triples.
    """
    triples = np.column_stack([dataset.pairs, dataset.labels])[split.train]
    graph = knowledge_graph(len(dataset.names), dataset.classes, triples)
    return dataset.replace(graph=graph, splits=(split,))


def with_ungrouped_split(dataset: Dataset) -> Dataset:
    """Split triples one by one, as the runs that wrote checkpoint formats 1 to 4 did.

    Args:
        dataset: A dataset of triples with a random split.

    Returns:
        The dataset whose digest such a checkpoint stores.
    """
    return with_triple_split(dataset, random_parts(len(dataset.labels), _SHARES, 0))


def _sample_split(triples: np.ndarray) -> Split:
    """Split by unordered entity pair, and keep a triple of each entity and relation in train."""
    keys = pair_keys(triples[:, :2], unordered=True)
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    group_count = len(first_rows)
    order = np.argsort(first_rows)[np.random.RandomState(0).permutation(group_count)]
    positions = np.argsort(order)[groups]
    is_reserved = np.zeros(group_count, bool)
    for columns in (triples[:, :2], triples[:, 2:]):
        last_positions = np.zeros(columns.max() + 1, int)
        np.maximum.at(last_positions, columns.ravel(), positions.repeat(columns.shape[1]))
        is_reserved[last_positions] = True
    candidates = np.flatnonzero(~is_reserved)
    if len(candidates) < 2:
        raise InputError(
            f"Its {len(triples):,} triples cannot be split: validation and test each need a pair "
            "of entities that also occur in training triples. Add triples, or give a directory "
            "with train, valid and test files"
        )
    sizes = [min(max(int(share * group_count), 1), len(candidates) // 2) for share in _SHARES]
    assignments = np.full(group_count, TRAIN)
    assignments[candidates[: sum(sizes)]] = np.repeat([VALIDATION, TEST], sizes)
    return Split.from_assignments(assignments[positions])


def knowledge_graph(n_entities: int, relations: Sequence[str], triples: np.ndarray) -> GraphsTuple:
    """One type of node, without features. A row of `triples` is a head, a tail and a relation."""
    nodes = TypedFeatures((np.zeros((n_entities, 0), np.float32),), (ENTITY,))
    return assemble(nodes, [Relation(ENTITY, each, ENTITY) for each in relations], triples, True)


def relation_dataset(dataset: Dataset) -> Dataset:
    """A knowledge graph's edges, each with its relation as the class to predict."""
    labels, nodes = np.array(dataset.classes)[dataset.labels], np.ones((len(dataset.names), 1))
    edges = edge_dataset(f"{dataset.name}-edge", nodes, dataset.pairs, labels)
    graph = edges.graph._replace(nodes=dataset.graph.nodes)
    return dataclasses.replace(
        edges, graph=graph, path=dataset.path, source=dataset.locator, names=dataset.names
    )


def _mention_lookalikes(dataset: str, names: Sequence[str]) -> None:
    """They may be one thing typed twice or, as in Wikipedia's titles, two."""
    last = {name.casefold(): name for name in names}
    if alike := [(name, last[name.casefold()]) for name in names if last[name.casefold()] != name]:
        note = (
            f"{len(alike)} of its names differ from another only in letter case, as in {alike[0]}"
        )
        print(f"{dataset}: {note}. Respell any that mean the same.", file=sys.stderr)


def _numbers(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(known)}
    return np.fromiter(map(places.__getitem__, names), np.int32, len(names))
