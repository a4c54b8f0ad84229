"""The recipe files that `zoo tune` writes and `--recipe` reads. The zoo's own lie beside this."""

import base64
import json
import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.dataset import Dataset, reading
from zoo.data.row_history import RowHistory, exclude_seen_rows, merge_histories, record_history
from zoo.errors import InputError
from zoo.own import label_of

FORMAT_VERSION = 2  # 1 had no `rows`
SHIPPED = "tuned"  # what `--recipe` takes in place of a file


class Tuned(NamedTuple):
    model: str  # its label
    settings: Mapping[str, Any]
    data: str = ""  # the digest of the dataset, on whose first split the settings were chosen
    rows: RowHistory | None = None  # of that split, to recognise them in changed data

    def split_for(self, dataset: Dataset) -> int | None:
        """Another split would test on rows that chose the settings."""
        return 0 if self.data == dataset.digest else None


def choose_split(recipes: Collection[Tuned], dataset: Dataset) -> tuple[Dataset, int | None]:
    """Keep the rows that chose any recipe's settings out of test.

    Args:
        recipes: The recipes that will be trained.
        dataset: The data as it was loaded.

    Returns:
        The dataset, with a safe split if it has changed since tuning; and the index of the only
        split to train on, or None if every split is safe.
    """
    is_unchanged = any(recipe.split_for(dataset) == 0 for recipe in recipes)
    histories = [r.rows for r in recipes if r.rows and r.split_for(dataset) is None]
    if not histories:
        return dataset, 0 if is_unchanged else None
    if is_unchanged:
        histories.append(record_history(dataset, 0, None))
    return exclude_seen_rows(merge_histories(histories), dataset, 0)[:2]


def shipped() -> dict[tuple[str, str], Path]:
    """By model and dataset."""
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return {path.stem.partition("-")[::2]: path for path in paths}


def for_models(
    places: Sequence[str | os.PathLike[str]], models: Sequence[str], dataset: Dataset
) -> dict[str, Tuned]:
    """By model. `SHIPPED` among the places stands for the zoo's own, where it has them."""
    by_label, found = {label_of(model).lower(): model for model in models}, {}
    for path in (path for place in places for path in _paths(place, models, dataset)):
        recipe = read(path)
        if (model := by_label.pop(recipe.model.lower(), None)) is None:
            raise InputError(f"{path} is for {recipe.model}, which is not chosen or has a recipe.")
        found[model] = recipe
    return found


def write(tuned: Tuned, path: Path) -> None:
    def lines(values: Mapping[str, Any]) -> list[str]:
        shown = {key: "none" if value is None else value for key, value in values.items()}
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in shown.items()]

    head = {"format_version": FORMAT_VERSION, "model": tuned.model, "data": tuned.data}
    if tuned.rows:
        head["rows"] = base64.b64encode(tuned.rows.to_bytes()).decode()
    path.write_text(
        "\n".join([*lines(head), "", "[settings]", *lines(tuned.settings), ""]), "utf-8"
    )


def read(path: Path) -> Tuned:
    with reading(path):
        found = tomllib.loads(path.read_text("utf-8-sig"))
        if (version := found.pop("format_version", FORMAT_VERSION)) not in (1, FORMAT_VERSION):
            raise InputError(f"It has format {version}; this release reads up to {FORMAT_VERSION}")
        is_whole = isinstance(found.get("settings"), dict) and isinstance(found.get("model"), str)
        if not is_whole or found.keys() - set(Tuned._fields):
            raise InputError('A recipe holds model = "NAME", and below [settings] the settings')
        if "rows" in found:
            found["rows"] = RowHistory.from_bytes(base64.b64decode(str(found["rows"])))
        return Tuned(**found)


def _paths(place: str | os.PathLike[str], models: Sequence[str], dataset: Dataset) -> list[Path]:
    if not isinstance(place, str) or place.lower() != SHIPPED:
        return [Path(place).expanduser()]
    known = shipped()
    if found := [known[pair] for model in models if (pair := (model, dataset.name)) in known]:
        return found
    names, datasets = (", ".join(dict.fromkeys(each)) for each in zip(*known, strict=True))
    raise InputError(
        f"The zoo has tuned recipes only for {names}, on {datasets}. `zoo tune` finds others."
    )
