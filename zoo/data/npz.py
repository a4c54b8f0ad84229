"""NumPy archives and folders: of dense arrays, as in PyG or OGB, or of CSR matrices."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from zoo.data.dataset import (
    Dataset,
    Split,
    check_size,
    checked_nodes,
    encode_labels,
    node_dataset,
    plain_graph,
    reading,
)
from zoo.data.links import edge_dataset
from zoo.data.splits import stratified_parts
from zoo.data.tabular.roles import NODES
from zoo.data.tabular.structure import STRUCTURE, degree_profiles
from zoo.errors import InputError

_MASKS = ("train_masks", "val_masks", "test_masks")
_LABELS = {"node_labels", "edge_labels"}
_CSR = ("data", "indices", "indptr", "shape")
_OTHER_NAMES = {
    "node_features": ("x", "features", "feats", "feat", "node_feat", "attr_matrix"),
    "node_labels": ("y", "labels", "label", "node_label", "target"),
    "edges": ("edge_index", "edge_list", "edgelist"),
    "edge_labels": ("edge_label",),
    "train_masks": ("train_mask", "train_idx", "idx_train"),
    "val_masks": ("val_mask", "valid_mask", "val_idx", "valid_idx", "idx_val"),
    "test_masks": ("test_mask", "test_idx", "idx_test"),
    **{f"adj_{part}": (f"adj_matrix.{part}", part) for part in _CSR},
    **{f"attr_{part}": (f"attr_matrix.{part}",) for part in _CSR},
}

Arrays = dict[str, np.ndarray]


def read_npz(name: str, path: Path, task: str | None = None) -> Dataset:
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise InputError("It is not an .npz archive, or it is cut off")
        with np.load(path, allow_pickle=False) as archive:
            check_size(sum(member.file_size for member in archive.zip.infolist()))
            keys = {key.lower(): key for key in archive}
            return _read(name, keys, lambda key: np.asarray(archive[key]), task)


def npy_files(folder: Path) -> dict[str, Path]:
    """Those that hold the arrays of an archive, by the arrays' names; none if they are not that."""
    found = {file.stem.lower(): file for file in folder.glob("*.[nN][pP][yY]")}
    return found if found.keys() & {"node_features", "adj_data", "edge_index"} else {}


def read_npy(name: str, folder: Path, task: str | None = None) -> Dataset:
    """The features stay on disk, memory-mapped."""

    def load(file: Path) -> np.ndarray:
        try:
            return np.lib.format.open_memmap(file, "r")
        except ValueError as error:
            raise InputError(
                f"{file.name} is cut off, or is no array of numbers: {error}"
            ) from None

    with reading(folder):
        return _read(name, npy_files(folder), load, task)


def _read(name: str, keys: Mapping[str, Any], load: Callable, task: str | None) -> Dataset:
    """Without labels, or for the task "link", the dataset is only a graph."""
    known = {
        own: next(filter(keys.__contains__, (own, *more)), "") for own, more in _OTHER_NAMES.items()
    }
    known = {own: key for own, key in known.items() if key}
    on_edges = task == "edge" or (not task and known.keys() & _LABELS == {"edge_labels"})
    needed = _parts("adj") if known.keys() & _parts("adj") and "edges" not in known else ["edges"]
    needed += _parts("attr") if known.keys() & _parts("attr") else []
    if on_edges:
        needed += ["edge_labels"]
    elif task != "link" and known.keys() & {"node_labels", *_MASKS}:
        needed += ["node_labels", *(_MASKS if known.keys() & _MASKS else ())]
    if missing := [key for key in needed if key not in known]:
        raise InputError(f"It lacks the arrays {', '.join(missing)}")
    arrays = {key: load(keys[known[key]]) for key in (*needed, *known.keys() & {"node_features"})}
    edges = _edge_rows(arrays)
    features = _features(
        arrays, edges, unread=keys.keys() - known.values() - {"format", "_is_array"}
    )
    has_features = arrays.keys() & {"node_features", "attr_data"}
    dataset = _build_dataset(name, features, edges, arrays, known)
    return dataset if has_features else dataset.replace(degree_types=(NODES,))


def _build_dataset(
    name: str, features: np.ndarray, edges: np.ndarray, arrays: Arrays, known: Mapping[str, str]
) -> Dataset:
    """`known` maps each array's standard name to its name in the file."""
    if "edge_labels" in arrays:
        return edge_dataset(f"{name}-edge", features, edges, arrays["edge_labels"])
    if "node_labels" not in arrays:
        return Dataset(name, plain_graph(features, edges), np.full(len(features), -1), (), ())
    count, labels = len(np.atleast_1d(features)), arrays["node_labels"]
    if _MASKS[0] in arrays:
        masks = [_mask_rows(known[key], arrays[key], count) for key in _MASKS]
        if len({len(rows) for rows in masks}) > 1:
            raise InputError(f"{', '.join(_MASKS)} must hold the same number of splits")
        splits = [Split(*map(np.flatnonzero, rows)) for rows in zip(*masks, strict=True)]
    else:
        splits = _drawn_splits(encode_labels(labels, count)[0], few="adj_data" in arrays)
    dataset = node_dataset(name, features, edges, labels, splits)
    return dataset.replace(has_random_split=_MASKS[0] not in arrays)


def _parts(matrix: str) -> list[str]:
    return [f"{matrix}_{part}" for part in _CSR]


def _edge_rows(arrays: Arrays) -> np.ndarray:
    if "edges" not in arrays:
        return np.stack(_csr(arrays, "adj").nonzero(), axis=1)
    edges = arrays["edges"]
    if edges.ndim != 2 or 2 not in edges.shape:
        raise InputError(f"edges must have shape (edges, 2), not {edges.shape}")
    return edges if edges.shape[1] == 2 else edges.T


def _features(arrays: Arrays, edges: np.ndarray, unread: set[str]) -> np.ndarray:
    if "attr_data" in arrays:
        features = _csr(arrays, "attr")
        check_size(4 * features.shape[0] * features.shape[1])
        return features.toarray()
    if "node_features" in arrays:
        return arrays["node_features"]
    if unread:  # which may be the features, by another name
        raise InputError(f"It lacks the arrays node_features, and has {', '.join(sorted(unread))}")
    count = len(arrays["node_labels"]) if "node_labels" in arrays else edges.max() + 1
    count = arrays.get("adj_shape", [count])[0]
    check_size(4 * STRUCTURE.width * int(count))
    return degree_profiles(plain_graph(np.ones((int(count), 1), np.float32), edges))


def _mask_rows(key: str, masks: np.ndarray, n_nodes: int) -> np.ndarray:
    if "idx" in key:
        return np.isin(np.arange(n_nodes), checked_nodes(masks, n_nodes))[None]
    masks = np.atleast_2d(masks)
    masks = masks if masks.shape[-1] == n_nodes else masks.T
    if masks.shape[1:] != (n_nodes,) or not masks.size or not np.isin(masks, (0, 1)).all():
        raise InputError(f"{key} must hold true or false for each of the {n_nodes} nodes")
    return masks


def _drawn_splits(labels: np.ndarray, few: bool) -> list[Split]:
    """With `few` training nodes, as is usual for graphs that come as CSR matrices."""
    if few:
        return [_draw_split(labels, seed) for seed in range(10)]
    parts = stratified_parts(labels)
    return [Split(*(np.flatnonzero((parts == part) & (labels >= 0)) for part in range(3)))]


def _csr(arrays: Arrays, prefix: str) -> scipy.sparse.csr_array:
    *parts, shape = map(arrays.__getitem__, _parts(prefix))
    try:
        matrix = scipy.sparse.csr_array(tuple(parts), shape=tuple(shape))
        matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"The {prefix}_ arrays are not a CSR matrix: {error}") from error
    return matrix


def _draw_split(labels: np.ndarray, seed: int) -> Split:
    """20 nodes of each class to train and 30 to validate, but each at most a third of it."""
    random = np.random.RandomState(seed)  # unlike a Generator, its stream never changes
    parts = []
    for label in range(labels.max() + 1):
        nodes = random.permutation(np.flatnonzero(labels == label))
        third = max(len(nodes) // 3, 1)
        parts.append(np.split(nodes, np.cumsum([min(20, third), min(30, third)])))
    return Split(*(np.sort(np.concatenate(part)) for part in zip(*parts, strict=True)))
