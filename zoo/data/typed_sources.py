"""The published files of typed graphs: HGB's, MAGNN's IMDB, and RDF graphs."""

import gzip
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from zoo.data.dataset import Dataset, Split
from zoo.data.splits import validation_draws
from zoo.data.triples import ENTITY
from zoo.data.typed import typed_graph


def read_hgb(name: str, files: Mapping[str, Path]) -> Dataset:
    """Lv et al. 2021. A fifth of the training nodes validate, as in that benchmark."""
    ((file, path),) = files.items()
    with zipfile.ZipFile(path) as archive:
        root = zipfile.Path(archive, f"{Path(file).stem}/")
        info = json.loads((root / "info.dat").read_bytes())
        types = list(info["node.dat"]["node type"].values())
        rows: list[list[np.ndarray]] = [[] for _ in types]
        with (root / "node.dat").open("rb") as lines:
            for line in lines:
                _, _, kind, *features = line.rstrip().split(b"\t")
                rows[int(kind)].append(np.fromstring(b"".join(features), np.float32, sep=","))
        links = np.loadtxt(
            io.BytesIO((root / "link.dat").read_bytes()), usecols=range(3), dtype=int
        )
        parts = [
            (root / file).read_text("utf-8").splitlines()
            for file in ("label.dat", "label.dat.test")
        ]

    starts, edges = np.cumsum([0, *map(len, rows)]), dict[Any, np.ndarray]()
    for number, link in info["link.dat"]["link type"].items():
        a, b = int(link["start"]), int(link["end"])
        if not any(key[::2] == (types[b], types[a]) for key in edges):  # else it is an inverse
            key = (types[a], "cites" if a == b else f"has_{types[b]}", types[b])
            edges[key] = links[links[:, 2] == int(number), :2] - starts[None, [a, b]]
    graph = typed_graph(dict(zip(types, map(np.stack, rows), strict=True)), edges)

    classes = tuple(info["label.dat"]["node type"]["0"].values())
    flags, nodes = np.full((len(rows[0]), len(classes)), np.nan, np.float32), []
    for part in parts:
        fields = [line.split("\t") for line in part]
        nodes.append(np.array([row[0] for row in fields], np.int32))
        for node, row in zip(nodes[-1], fields, strict=True):
            flags[node] = np.isin(range(len(classes)), np.array(row[3].split(","), int))
    splits, labelled = validation_draws(0.2, *nodes), (types[0],)
    if (flags.sum(1) > 1).any():
        return Dataset(name, graph, flags, classes, splits, target="flags", types=labelled)
    labels = np.where(np.isnan(flags[:, 0]), -1, flags.argmax(1)).astype(np.int32)
    return Dataset(name, graph, labels, classes, splits, types=labelled)


def read_magnn(name: str, files: Mapping[str, Path]) -> Dataset:
    """The IMDB of Fu et al. 2020."""
    types = ("movie", "director", "actor")
    (path,) = files.values()
    with zipfile.ZipFile(path) as archive:

        def opened(file: str) -> io.BytesIO:
            return io.BytesIO(archive.read(file))

        tables = [scipy.sparse.load_npz(opened(f"features_{n}.npz")).toarray() for n in range(3)]
        adjacency, owners = (
            scipy.sparse.load_npz(opened("adjM.npz")),
            np.load(opened("node_types.npy")),
        )
        labels, parts = np.load(opened("labels.npy")), np.load(opened("train_val_test_idx.npz"))
    edges = {
        ("movie", f"has_{types[n]}", types[n]): np.transpose(
            adjacency[owners == 0][:, owners == n].nonzero()
        )
        for n in (1, 2)
    }
    graph = typed_graph(dict(zip(types, tables, strict=True)), edges)
    split = Split(*(np.sort(parts[f"{part}_idx"]) for part in ("train", "val", "test")))
    classes = ("Action", "Comedy", "Drama")
    return Dataset(name, graph, labels.astype(np.int32), classes, (split,), types=("movie",))


def read_rdf(name: str, files: Mapping[str, Path]) -> Dataset:
    """Literals are nodes too, as in R-GCN's paper. A tenth of the training nodes validate."""
    (path,) = (path for file, path in files.items() if file.endswith(".nt.gz"))
    lines = gzip.decompress(path.read_bytes()).decode().split("\n")
    triples = [line.strip().removesuffix(" .").split(" ", 2) for line in lines if line.strip()]
    terms = sorted({term for triple in triples for term in triple[::2]})
    numbers, edges = {term: place for place, term in enumerate(terms)}, dict[Any, list]()
    for subject, predicate, other in sorted(triples, key=lambda triple: triple[1]):
        key = (ENTITY, predicate.strip("<>"), ENTITY)
        edges.setdefault(key, []).append((numbers[subject], numbers[other]))
    tables = [
        np.loadtxt(files[f"{part}Set.tsv"], str, None, "\t", skiprows=1)
        for part in ("training", "test")
    ]
    nodes = [np.array([numbers[f"<{term}>"] for term in table[:, 0]], np.int32) for table in tables]
    classes, codes = np.unique(np.concatenate(tables)[:, 2], return_inverse=True)
    labels = np.full(len(terms), -1, np.int32)
    labels[np.concatenate(nodes)] = codes
    graph, splits = typed_graph({ENTITY: len(terms)}, edges), validation_draws(0.1, *nodes)
    return Dataset(name, graph, labels, tuple(classes.tolist()), splits, types=(ENTITY,))
