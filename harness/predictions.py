"""What `zoo predict` lists, by the data's own ids: labels, embeddings, links or answers."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from harness import storage
from harness.delimited import escape_formula, write_rows
from zoo.configs import TripleConfig
from zoo.data.dataset import Dataset
from zoo.data.tabular.roles import NODES
from zoo.errors import InputError, match_name
from zoo.trained_pairs import KnowledgeModel, PairModel

Columns = dict[str, np.ndarray]
_ROWS_AT_ONCE = 2**14


def labels(model: Any, dataset: Dataset) -> Columns:
    """Classes and flags come with their probabilities."""
    saved, is_edge = model.checkpoint, dataset.level == "edge"
    x = np.asarray(model.predict(dataset.graph, *(dataset.pairs, dataset.pair_features) * is_edge))
    keys, rows = _keys(dataset, len(x))
    x, names = x[rows], saved.classes
    kind = saved.origin.get("target") or _target_of(saved, dataset)
    titles = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
    if kind == "numbers":
        return _beside(keys, dict(zip(titles, x.T, strict=True)))
    if kind == "flags":
        found, x = dict(zip(titles, (x.T > 0).astype(int), strict=True)), scipy.special.expit(x)
    else:
        found, x = {"prediction": np.array(names, object)[x.argmax(1)]}, scipy.special.softmax(x, 1)
    return _beside(keys, found | {f"probability_{n}": p for n, p in zip(names, x.T, strict=True)})


def embeddings(model: Any, read: Callable[[], Dataset]) -> Columns:
    saved = model.checkpoint
    if saved.config.predicts == "triple":
        z = model.embed(None if isinstance(saved.config, TripleConfig) else read().graph)
        keys = {"entity": np.array(saved.layout.names, object)}
    elif saved.config.predicts == "pair":
        z = model.embed((dataset := read()).graph)
        keys = {"id": _ids(dataset, (*saved.layout.types, NODES)[0], len(z))}
    else:
        z = model.embed((dataset := read()).graph)
        keys, rows = _keys(dataset, len(z))
        z = z[rows]
    return _beside(keys, {f"embedding_{number}": x for number, x in enumerate(z.T)})


def answers(
    model: KnowledgeModel,
    read: Callable[[], Dataset],
    asked: dict[str, str],
    top: int,
    only_new: bool,
    has_data: bool,
) -> Columns:
    """`asked` holds a relation, and a head or a tail."""
    if asked.keys() not in ({"head", "relation"}, {"tail", "relation"}):
        raise InputError("For a knowledge graph, give --relation and one of --head and --tail.")
    saved = model.checkpoint
    given, wanted = ("head", "tail") if "head" in asked else ("tail", "head")
    entity = match_name(asked[given], saved.layout.names, "entity")
    relation = match_name(asked["relation"], saved.classes, "relation")
    graph, known = None, set()
    if has_data or only_new or not isinstance(saved.config, TripleConfig):
        dataset = read()
        graph, ends = dataset.graph, dataset.pairs[dataset.labels == saved.classes.index(relation)]
        own, others = ends.T if given == "head" else ends.T[::-1]
        known = {dataset.names[n] for n in others[own == dataset.names.index(entity)] if only_new}
    found = (model.tails if given == "head" else model.heads)(entity, relation, None, graph)
    best = np.array([each for each in found if each[0] not in known][:top], object).reshape(-1, 2)
    triple = {"head": entity, "relation": relation, "tail": entity}
    columns = {key: np.full(len(best), name, object) for key, name in triple.items()}
    columns |= {wanted: best[:, 0], "score": best[:, 1].astype(np.float32)}
    return {"rank": np.arange(1, len(best) + 1), **columns}


def recommendations(model: PairModel, dataset: Dataset, asked: dict[str, str], top: int) -> Columns:
    """`asked` may hold a head: the one node to recommend for."""
    types, count = model.checkpoint.layout.types or (NODES, NODES), dataset.graph.nodes.shape[0]
    senders, receivers = (_ids(dataset, name, count) for name in types)
    nodes = np.flatnonzero(senders.astype(str) == asked["head"]) if "head" in asked else None
    if asked.keys() - {"head"} or (nodes is not None and not nodes.size):
        raise InputError(
            "This model predicts one kind of link. Give --head a node's id or number, "
            f"such as {senders[0]}, or nothing."
        )
    found = model.recommend(dataset.graph, top, nodes)
    rows, ranks = np.nonzero(found.nodes >= 0)
    return {
        "rank": ranks + 1,
        "head": senders[rows if nodes is None else nodes[rows]],
        "tail": receivers[found.nodes[rows, ranks]],
        "score": found.scores[rows, ranks],
    }


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    lists = (column.tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def write(columns: Columns, path: Path) -> None:
    """Parquet, TSV or CSV. In text, what a spreadsheet would run gets an apostrophe before it."""
    with storage.drafting(path) as draft:
        if (suffix := path.suffix.lower()) in (".parquet", ".pq"):
            from zoo.data.tabular.files import write_parquet

            write_parquet(draft, columns)
            return
        rows = itertools.chain([map(escape_formula, columns)], _text_rows(list(columns.values())))
        write_rows(draft, rows, "\t" if suffix == ".tsv" else ",")


def _text_rows(columns: list[np.ndarray]) -> Iterator[Any]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        parts = (column[first : first + _ROWS_AT_ONCE] for column in columns)
        texts = (
            map(escape_formula if x.dtype.kind in "OU" else _FORMATS[x.dtype.kind], x.tolist())
            for x in parts
        )
        yield from zip(*texts, strict=True)


_FORMATS: dict[str, Callable] = {"f": "{:.7g}".format, "i": str}


def _target_of(saved: Any, dataset: Dataset) -> str:
    """For a checkpoint that does not say, of format 3 or less."""
    return "numbers" if saved.scaling.targets is not None else dataset.target


def _keys(dataset: Dataset, count: int) -> tuple[Columns, Any]:
    """The columns that name the rows, and each row's place among the model's outputs."""
    if dataset.tabular:
        return dataset.tabular.keys, dataset.tabular.rows
    if dataset.level != "edge":
        return {dataset.level: np.arange(count)}, slice(None)
    ids = _ids(dataset, NODES, dataset.graph.nodes.shape[0])
    return dict(zip(("source", "target"), ids[dataset.pairs.T], strict=True)), slice(None)


def _ids(dataset: Dataset, node_type: str, count: int) -> np.ndarray:
    if dataset.tabular:
        return dataset.tabular.ids[node_type]
    return np.array(dataset.names, object) if dataset.names else np.arange(count)


def _beside(keys: Columns, found: Columns) -> Columns:
    return {f"{name} (id)" if name in found else name: x for name, x in keys.items()} | found
