"""From a name, a path or an object to a dataset."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo.data import ogb, triple_files, triples, tu, typed_sources, typed_store
from zoo.data.catalogue import EMBEDDED, PUBLISHED_FOLDS, SOURCES, TASKS, Source
from zoo.data.dataset import Dataset, reading, safe_name
from zoo.data.links import link_dataset
from zoo.data.members import ARCHIVES, Members, opened
from zoo.data.moleculenet import featurised
from zoo.data.npz import npy_files, read_npy, read_npz
from zoo.data.planetoid import read_planetoid
from zoo.data.splits import published_folds
from zoo.data.tabular.roles import Roles, is_path, roles_of
from zoo.errors import InputError, match_name

_TYPED = {
    "hgb": typed_sources.read_hgb,
    "magnn": typed_sources.read_magnn,
    "rdf": typed_sources.read_rdf,
}


def load_dataset(
    data: Any, task: str | None = None, relation: str | None = None, **columns: Any
) -> Dataset:
    """By its name, in any letter case; from a file, folder or archive; or from a table or graph.

    The `task` "link" predicts the graph's edges, or those of one `relation`; "edge", their labels.
    `columns` say how tables are read: `nodes`, `id`, `target` and the other fields of `Roles`.
    """
    return load_labelled(data, task, relation, roles_of(columns))


def load_labelled(
    data: Any, task: str | None, relation: str | None, roles: Roles, encoding: Any = None
) -> Dataset:
    """With the `encoding` of a checkpoint, tables get that model's features."""
    task = match_name(task, TASKS, "task") if task else "link" if relation else None
    if not is_tabular(data, roles):
        dataset = load_arrays(data, task, roles)
        return with_task(dataset, task or (None if dataset.splits else "link"), relation)
    from zoo.data.tabular.loading import for_training  # here, since DuckDB is slow to import

    dataset = for_training(name_of(data), data, roles, task, relation, encoding)
    dataset = dataset.replace(path=str(path.resolve()) if (path := path_of(data)) else None)
    return dataset if dataset.level == "link" else with_task(dataset, task)


def is_tabular(data: Any, roles: Roles) -> bool:
    if not (path := path_of(data)):
        return not isinstance(data, str | Dataset)
    if path.suffix.lower() == ".npz" or (path.is_dir() and npy_files(path)):
        return False
    from zoo.data.tabular.sources import holds_tables

    return holds_tables(path, roles)


def load_arrays(data: Any, task: str | None, roles: Roles) -> Dataset:
    """Anything but tables, as it is stored."""
    if given := roles.given:
        raise InputError(f"--{given[0]} is for tables, and {getattr(data, 'name', data)} is none.")
    if isinstance(data, Dataset):
        return data
    if path := path_of(data):
        return _from_path(path, task)
    source = SOURCES[match_name(data, SOURCES, "dataset")]
    dataset = _embedded(source) if source.embedded else _downloaded(source)
    return dataset.replace(metric=source.metric, derived=source.derived)


def path_of(data: Any) -> Path | None:
    """None for a name, even a misspelled one, and for an object."""
    if not is_path(data) or (isinstance(data, str) and data.lower() in SOURCES):
        return None
    if (path := Path(data).expanduser()).exists():
        return path
    if path.suffix or len(path.parts) > 1 or not isinstance(data, str):
        raise InputError(f"There is no file or folder {path}, and no dataset of that name.")
    return None


def name_of(data: Any) -> str:
    """Never a listed name, nor one made from it, whose recipes and figures are not this file's."""
    path = path_of(data) or Path("data")
    name = safe_name((path.resolve() if path.is_dir() else path).stem)
    return f"{name}-file" if name.lower().partition("-link")[0] in SOURCES else name


def with_task(dataset: Dataset, task: str | None, relation: str | None = None) -> Dataset:
    """The dataset as it is, if that is its task; or the one that its graph makes for the task."""
    if relation and (task, dataset.level) != ("link", "node"):
        raise InputError("A relation is chosen only to predict the links of a typed graph.")
    if task in (None, dataset.task):
        return dataset
    if (task, dataset.level) == ("link", "node"):
        usual = SOURCES[dataset.name].link if dataset.name in SOURCES else None
        return link_dataset(dataset, relation or usual)
    if (task, dataset.level) == ("edge", "triple"):
        return triples.relation_dataset(dataset)
    raise InputError(f"The task is {task}, but {dataset.name} has a label per {dataset.level}.")


def _from_path(path: Path, task: str | None) -> Dataset:
    name = name_of(path)
    if path.is_dir() and npy_files(path):
        dataset = read_npy(name, path, task)
    elif path.is_dir() or path.name.lower().endswith(ARCHIVES):
        dataset = _read_folder(name, path)
    elif path.suffix.lower() in triple_files.SUFFIXES:
        with reading(path), opened(path) as members:
            dataset = triple_files.read_file(name, members)
    else:
        dataset = read_npz(name, path, task)
    return dataclasses.replace(dataset, path=str(path.resolve()))


def _embedded(source: Source) -> Dataset:
    read: Callable = {"npz": read_npz, "typed": typed_store.load}.get(source.reader, _read_folder)
    return read(source.name, EMBEDDED / f"{source.name}.{'zip' if read is _read_folder else 'npz'}")


def _downloaded(source: Source) -> Dataset:
    from zoo.data.download import fetch  # here, since pooch is slow to import

    if source.reader in _TYPED:
        return typed_store.cached(source, lambda: _TYPED[source.reader](source.name, fetch(source)))
    files = fetch(source)
    if source.reader == "planetoid":
        return read_planetoid(source.name, files)
    if source.reader == "npz":
        return read_npz(source.name, next(iter(files.values())))
    if source.reader == "triples":
        return _read_folder(source.name, *files.values())
    if source.reader == "smiles":
        return _read_folder(source.name, featurised(next(iter(files.values())), source.columns))
    dataset = _read_members(source.name, Members({n: p.read_bytes for n, p in files.items()}))
    if source.folds is None:
        return dataset
    one = {source.folds: PUBLISHED_FOLDS.files[source.folds]}
    (path,) = fetch(dataclasses.replace(PUBLISHED_FOLDS, files=one)).values()
    return dataclasses.replace(dataset, splits=published_folds(path))


def _read_folder(name: str, path: Path) -> Dataset:
    with reading(path), opened(path) as members:
        return _read_members(name, members)


def _read_members(name: str, members: Members) -> Dataset:
    if members.find(ogb.MARK):
        return ogb.read_ogb(name, members)
    is_triples = triple_files.has_triples(members) and not members.find("_A.txt")
    return (triple_files.read_parts if is_triples else tu.read_tu)(name, members)
