"""Labelled data, and the checks that every reader's result goes through."""

import contextlib
import csv
import dataclasses
import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import jax
import numpy as np
from jraph import GraphsTuple
from numpy.typing import ArrayLike

from zoo.data.keys import firsts, halves
from zoo.errors import InputError

Target = Literal["classes", "numbers", "flags"]
UNASSIGNED, TRAIN, VALIDATION, TEST = range(-1, 3)  # a row's split, as an index into `Split`
LARGEST = 8 * 2**30  # bytes, both of an unpacked archive and of the dense features
_AT_ONCE = 2**22  # numbers that are checked or converted in one go
_MALFORMED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, csv.Error)


class Split(NamedTuple):
    """The numbers of the nodes, graphs or pairs in each part."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def from_assignments(cls, assignments: np.ndarray) -> Self:
        """Build a split from each row's `TRAIN`, `VALIDATION`, `TEST` or `UNASSIGNED`."""
        codes = (TRAIN, VALIDATION, TEST)
        return cls(*(np.flatnonzero(assignments == code).astype(np.int32) for code in codes))

    def to_assignments(self, row_count: int) -> np.ndarray:
        """Return the inverse of `from_assignments`, as an int8 array of shape `(row_count,)`."""
        assignments = np.full(row_count, UNASSIGNED, np.int8)
        for code, rows in enumerate(self):
            assignments[rows] = code
        return assignments


class Tabular(NamedTuple):
    """What a dataset keeps of the tables that it was read from."""

    encoding: dict[str, Any]  # how they were read; a checkpoint keeps it
    summary: tuple[str, ...]  # what was understood, line by line
    rows: np.ndarray  # for each row that gets a prediction: its node, graph or pair
    keys: dict[str, np.ndarray]  # the columns that name those rows
    ids: dict[str, np.ndarray]  # of the nodes of each type, and of the graphs, by number
    graph_indices: np.ndarray | None = None  # each node's graph, if there are several
    has_positional_ids: bool = False  # `ids` are row indices, because the source has no ids


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Labels for the nodes of one graph, for each graph of a batch, or for `pairs` of nodes.

    At the `level` "link" a pair's flag says whether it is an edge; at "triple" its class is its
    relation. In a typed graph, nodes are numbered within their `types`.

    What `labels` holds depends on `target`:

    - classes: the place of each row's class in `classes`, or -1 if it has none.
    - numbers, flags: a column for each name in `classes`, NaN where missing. Flags are 0 or 1.
    """

    name: str
    graph: GraphsTuple
    labels: np.ndarray
    classes: tuple[str, ...]
    splits: tuple[Split, ...]
    path: str | None = None  # of the user's own file
    level: Literal["node", "graph", "link", "edge", "triple"] = "node"
    target: Target = "classes"
    features: tuple[str, ...] = ()  # the names of the columns of nodes, then edges, if known
    folds: bool = False  # the splits are a cross-validation, so a score takes them all
    pairs: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 2), np.int32))
    types: tuple[str, ...] = ()  # that of the labelled nodes, or those of a pair's two ends
    names: tuple[str, ...] = ()  # of the nodes, if they have any
    metric: str | None = None  # the benchmark's own, if it is not the usual one for such labels
    derived: dict[str, str] = dataclasses.field(default_factory=dict)  # as in the catalogue
    relation: str | None = None  # whose links are predicted
    source: str | None = None  # the `locator` of the dataset that this one was made from
    pair_features: np.ndarray | None = None  # a row for each of `pairs`
    tabular: Tabular | None = None
    moments: dict[str, Any] = dataclasses.field(default_factory=dict)  # fixed fields of `Scaling`
    has_random_split: bool = False  # the test rows were sampled, not given with the data
    degree_types: tuple[str, ...] = ()  # the node types whose features are `degree_profiles`

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def with_labels(
        self, labels: np.ndarray, classes: tuple[str, ...], target: Target, split: Split
    ) -> Self:
        metric = "roc_auc" if target == "classes" and len(classes) == 2 else None
        given = {"labels": labels, "classes": classes, "target": target, "splits": (split,)}
        return self.replace(**given, metric=metric)

    @property
    def task(self) -> str:
        return "link" if self.level == "triple" else self.level

    @property
    def has_ids(self) -> bool:
        """Whether nodes and graphs have ids that do not depend on their order."""
        return not self.tabular.has_positional_ids if self.tabular else bool(self.names)

    @property
    def encoding(self) -> dict[str, Any]:
        return self.tabular.encoding if self.tabular else {}

    @property
    def locator(self) -> str | None:
        """What `load_dataset` takes, with `task` and `relation`, to load this again."""
        return self.path if self.tabular else self.path or self.source or self.name

    @property
    def digest(self) -> str:
        """Changes when the data does, whatever its name."""
        graph, digest = self.graph, hashlib.sha256()
        parts = (part for split in self.splits for part in split)
        more = [graph.n_node if self.level == "graph" else None, graph.edges, self.pairs]
        more += [self.pair_features]
        arrays = (graph.nodes, graph.senders, graph.receivers, self.labels, *parts, *more)
        for array in jax.tree.leaves(arrays):
            for _, rows in (
                iterate_row_chunks(array) if array.ndim == 2 and array.size else [(0, array)]
            ):
                digest.update(np.ravel(rows).view(np.uint8).data)
        digest.update("\n".join(self.names).encode())
        return digest.hexdigest()[:16]


def node_dataset(
    name: str, features: np.ndarray, edges: np.ndarray, labels: np.ndarray, splits: Sequence[Split]
) -> Dataset:
    """`edges` has a row per edge, in either direction or both. A negative label means none."""
    graph = plain_graph(features, edges)
    codes, classes = encode_labels(labels, len(features))
    for number, split in enumerate(splits):
        _check_split(number, split, codes, len(classes))
    parts = tuple(Split(*(part.astype(np.int32) for part in split)) for split in splits)
    return Dataset(name, graph, codes, classes, parts)


def plain_graph(features: np.ndarray, edges: np.ndarray) -> GraphsTuple:
    features = checked_features(features)
    senders, receivers = undirected(edges, len(features))
    counts = (np.array([n], np.int32) for n in (len(features), len(senders)))
    return GraphsTuple(features, None, receivers, senders, None, *counts)


def safe_name(text: str) -> str:
    """Safe as a folder's name and in any table."""
    return re.sub(r"[^\w-]+", "_", text).strip("-_") or "data"


def encode_labels(labels: np.ndarray, n_nodes: int) -> tuple[np.ndarray, tuple[str, ...]]:
    if labels.shape not in ((n_nodes,), (n_nodes, 1)):
        raise InputError(f"There are {n_nodes} nodes, but the labels have shape {labels.shape}")
    labels, known = labels.ravel(), np.ones(n_nodes, bool)
    if labels.dtype.kind != "U":
        labels = whole_numbers(labels, "Class labels")
        known = labels >= 0
    classes, places = np.unique(labels[known], return_inverse=True)
    if len(classes) < 2:
        raise InputError("The labels hold fewer than two classes (a negative label means none)")
    codes = np.full(n_nodes, -1, np.int32)
    codes[known] = places
    return codes, tuple(map(str, classes))


def checked_features(features: np.ndarray) -> np.ndarray:
    if features.ndim != 2 or not features.size or features.dtype.kind not in "biuf":
        found = f"{features.dtype} of shape {features.shape}"
        raise InputError(f"Features must be numbers with a row per node, not {found}")
    with np.errstate(over="ignore"):
        if not isinstance(features, np.memmap):  # which stay on disk as they are
            features = features.astype(np.float32, copy=False)
        for first, rows in iterate_row_chunks(features):
            if not (finite := np.isfinite(rows.astype(np.float32, copy=False))).all():
                node, column = np.argwhere(~finite)[0]
                raise InputError(f"Feature {column} of node {first + node} is not a finite float32")
    return features


def checked_nodes(nodes: ArrayLike, count: int) -> np.ndarray:
    """Some of so many nodes by their numbers, from numbers or from a mask."""
    nodes = np.asarray(nodes)
    nodes = np.flatnonzero(nodes) if nodes.dtype == bool and nodes.shape == (count,) else nodes
    fits = nodes.ndim == 1 and nodes.size and nodes.dtype.kind in "iu"
    if not fits or not 0 <= nodes.min() <= nodes.max() < count:
        raise InputError(f"Give a list of one or more nodes, numbered from 0 to {count - 1}.")
    return nodes.astype(np.int32)


def whole_numbers(values: np.ndarray, what: str) -> np.ndarray:
    kind = values.dtype.kind
    if kind not in "biuf" or (kind == "f" and not (np.isfinite(values) & (values % 1 == 0)).all()):
        raise InputError(f"{what} must be whole numbers")
    return values.astype(np.int64)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with a file becomes one message, with its path."""
    try:
        yield
    except (ValueError, OSError, EOFError, RuntimeError, *_MALFORMED) as error:
        raise InputError(f"Cannot read {path}. {error}.") from error


def check_size(size: int, what: str = "It") -> None:
    if size > LARGEST:
        raise InputError(
            f"{what} would take {size / 2**30:.0f} GiB; the limit is {LARGEST >> 30} GiB"
        )


def undirected(edges: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Both directions of each edge once, without self-loops, sorted by receiver."""
    keys = np.empty(2 * len(edges), "<i8")  # the receiver in the high half, the sender in the low
    for first, rows in iterate_row_chunks(edges):
        rows = whole_numbers(rows, "The ends of edges")
        if rows.min() < 0 or rows.max() >= n_nodes:
            outside = ((rows < 0) | (rows >= n_nodes)).any(1).argmax()
            edge = f"Edge {first + outside} joins {rows[outside].tolist()}"
            raise InputError(f"{edge}, but nodes are numbered from 0 to {n_nodes - 1}")
        for start, (a, b) in ((first, rows.T), (len(edges) + first, rows.T[::-1])):
            keys[start : start + len(rows)] = a << 32 | b
    keys.sort()
    receivers, senders = halves(keys)
    kept = firsts(keys)
    kept &= senders != receivers
    return senders[kept], receivers[kept]


def iterate_row_chunks(table: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the start index and the rows of each chunk of a table that may be memory-mapped."""
    step = max(_AT_ONCE // table.shape[1], 1)
    return (
        (first, np.asarray(table[first : first + step])) for first in range(0, len(table), step)
    )


def _check_split(number: int, split: Split, labels: np.ndarray, n_classes: int) -> None:
    for name, part in split._asdict().items():
        where = f"The {name} part of split {number}"
        if not part.size:
            raise InputError(f"{where} is empty")
        if (labels[part] < 0).any():
            raise InputError(f"{where} holds node {part[labels[part] < 0][0]}, which has no label")
        if n_classes == 2 and np.ptp(labels[part]) == 0:
            raise InputError(f"{where} holds only one of the two classes")
    check_disjoint(number, split, "Node")


def check_disjoint(number: int, split: Split, what: str) -> None:
    uses = np.bincount(np.concatenate(split))
    if uses.max() > 1:
        raise InputError(f"{what} {uses.argmax()} is in more than one part of split {number}")
