"""Typed datasets as `.npz` files: the embedded one, and the cache of those that were parsed."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from zoo.cache import append_checksum, cache_folder, has_valid_checksum
from zoo.data.catalogue import Source
from zoo.data.dataset import Dataset, Split, reading
from zoo.data.typed import edges_of, typed_graph

_VERSION = 1  # raise it when a parser or this layout changes


def cached(source: Source, parse: Callable[[], Dataset]) -> Dataset:
    """Load the cached dataset, after calling `parse` if the cache file is missing or corrupt."""
    digest = hashlib.sha256(repr((_VERSION, source.files)).encode()).hexdigest()[:16]
    path = cache_folder("typed") / f"{source.name}-{digest}.npz"
    if not has_valid_checksum(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            temporary_path = Path(temporary_directory) / path.name
            save(parse(), temporary_path)
            append_checksum(temporary_path)
            temporary_path.replace(path)
    return load(source.name, path)


def save(dataset: Dataset, path: Path) -> None:
    """Only the first half of the relations: the second are their inverses."""
    graph, schema = dataset.graph, dataset.graph.globals
    relations = schema.relations[: len(schema.relations) // 2]
    about = {key: getattr(dataset, key) for key in ("classes", "target", "types")}
    shapes = {name: graph.nodes[name].shape for name in schema.types}
    arrays: dict[str, Any] = {"about": json.dumps([about, shapes, relations])}
    arrays |= {"labels": dataset.labels}
    arrays |= dict(zip(Split._fields, zip(*dataset.splits, strict=True), strict=True))
    arrays |= {
        f"edges_{n}": edges_of(graph, each).astype(np.int32) for n, each in enumerate(relations)
    }
    for name in schema.types:
        table = scipy.sparse.csr_array(graph.nodes[name])
        arrays |= {f"{name}_{part}": getattr(table, part) for part in ("data", "indices", "indptr")}
    np.savez_compressed(path, **arrays)


def load(name: str, path: Path) -> Dataset:
    with reading(path), np.load(path) as arrays:
        about, shapes, relations = json.loads(str(arrays["about"]))
        nodes = {
            kind: scipy.sparse.csr_array(
                tuple(arrays[f"{kind}_{part}"] for part in ("data", "indices", "indptr")), shape
            ).toarray()
            for kind, shape in shapes.items()
        }
        edges = {tuple(each): arrays[f"edges_{n}"] for n, each in enumerate(relations)}
        splits = tuple(map(Split, *(arrays[part] for part in Split._fields)))
        parts = (typed_graph(nodes, edges), arrays["labels"], tuple(about["classes"]), splits)
    return Dataset(name, *parts, target=about["target"], types=tuple(about["types"]))
