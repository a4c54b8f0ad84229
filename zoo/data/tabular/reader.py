"""What all kinds of tables share: choosing columns, reading labels, and saying what was done."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.data.dataset import TEST, UNASSIGNED, Split, Tabular
from zoo.data.tabular import leakage, targets
from zoo.data.tabular.features import Feature, apply_features, fit_features
from zoo.data.tabular.roles import GRAPHS, Roles, Tables, apart
from zoo.data.tabular.sheet import key, listed
from zoo.errors import InputError

Encoding = Mapping[str, Any]  # what a checkpoint keeps: "roles", "features" and "several"


class Reader:
    """With the encoding of a trained model, the features are that model's."""

    def __init__(self, tables: Tables, roles: Roles, trained: Encoding | None) -> None:
        self.tables, self.sheets, self.roles, self.trained = tables, tables.sheets, roles, trained
        self.notes = {title: list(sheet.notes) for title, sheet in self.sheets.items()}
        self.closing: list[str] = []
        self.features: dict[str, list[Feature]] = {}
        self.has_random_split = False
        self._leakage_checks: list[tuple[str, targets.Labels, np.ndarray]] = []
        self._taken = {title: set[str]() for title in self.sheets}  # columns that are no features
        self._kinds = {title: dict[str, str]() for title in self.sheets}
        for option, kind in (("numbers", "number"), ("categories", "category")):
            for title, column in self._locate(option):
                self._kinds[title][column] = kind
        for title, column in self._locate("ignore"):
            self.take(title, [column], "left out, as asked")

    def take(self, title: str, columns: Sequence[str], note: str = "") -> None:
        self._taken[title] |= set(columns)
        self.notes[title] += [f"{note}: {listed(columns)}"] * bool(note and columns)

    def spare(self, title: str, only_chosen: bool = False) -> list[str]:
        columns = self._kinds[title] if only_chosen else self.sheets[title].columns
        return [column for column in columns if column not in self._taken[title]]

    def find_target(self, among: Sequence[str]) -> tuple[str, list[str]] | None:
        """Its table and its columns. If several tables hold it, the one that is `among` these."""
        named = self.tables.locate(self.roles.target, "--target")
        if not named:
            return None
        if not (free := [(t, column) for t, column in named if column not in self._taken[t]]):
            raise InputError(
                f"{named[0][1]!r} holds ids or is ignored, so it cannot be the target."
            )
        titles = list(dict.fromkeys(title for title, _ in free))
        titles = [title for title in titles if title in among] or titles
        if len(titles) > 1:
            choices = " or ".join(f"{title}.{column}" for title, column in free)
            raise InputError(f"Several tables hold the target. Give --target {choices}.")
        for title, column in free:
            self.take(title, [column], "left out, as named like the target" * (title != titles[0]))
        return titles[0], [column for title, column in free if title == titles[0]]

    def parts(self, title: str) -> np.ndarray | None:
        """Each row's part of the split, if a column says so. No such column is a feature."""
        found = None
        for each, sheet in self.sheets.items():
            columns = targets.split_columns(sheet, self.roles.split)
            columns = [column for column in columns if column not in self._taken[each]]
            self.take(each, columns, "split" if each == title else "left out, as another split")
            found = targets.read_parts(sheet, columns) if each == title and columns else found
        if self.roles.split and found is None:
            self.sheets[title].require(self.roles.split, "which --split names")
        return found

    def labelled(
        self,
        target: tuple[str, list[str]],
        order: np.ndarray,
        parts: np.ndarray | None,
        groups: np.ndarray | None = None,
        how: str = "",
    ) -> tuple[targets.Labels, Split]:
        """For the table's rows in this `order`, which `groups` are in too."""
        sheet, columns = self.sheets[target[0]], target[1]
        labels = targets.read_labels(sheet, columns, self._kinds[target[0]])
        labels = labels._replace(values=labels.values[order])
        where = f"{sheet.name}, column {columns[0]!r}"
        given = None if parts is None else parts[order]
        if given is not None and groups is not None:
            subject = "molecule" if target[0] == GRAPHS else "two nodes"
            assignments = np.where(labels.known, given, UNASSIGNED)
            leakage.check_groups_not_separated(sheet, order, groups, assignments, subject)
        self.has_random_split = given is None or TEST not in given[labels.known]
        self.add_leakage_check(target[0], labels, order)
        split, drawn = targets.split_labels(labels, given, groups, where)
        self.closing.append(f"target: {listed(columns)} in {sheet.name}; {labels.describe()}")
        self.describe_split(list(map(len, split)), how or drawn)
        return labels, split

    def add_leakage_check(self, table_name: str, labels: targets.Labels, rows: np.ndarray) -> None:
        """Make `encode` reject a column of a table that determines the target.

        Args:
            table_name: A key of `sheets`.
            labels: The labels to compare with.
            rows: The table's row index for each label.
        """
        if not self._is_trained_target():
            self._leakage_checks.append((table_name, labels, rows))

    def describe_split(self, sizes: Sequence[int], how: str) -> None:
        each = (f"{size:,} {name}" for size, name in zip(sizes, Split._fields, strict=True))
        self.closing.append(f"split: {', '.join(each)}; {how}")

    def encode(self, title: str, train: np.ndarray | None, only_chosen: bool = False) -> np.ndarray:
        """Features for each row of a table, by the statistics of the rows in `train`, or all."""
        sheet, columns = self.sheets[title], self.spare(title, only_chosen)
        if self.trained is None:
            train = np.arange(len(sheet.rows)) if train is None else train
            encoded = fit_features(sheet, columns, train, self._kinds[title])
        else:
            features = self.trained_features(title)
            if "features" not in self.trained:  # trained on arrays
                vectors = (c for c in columns if c in sheet.vectors)
                features = [Feature(c, "vector", sheet.vectors[c].shape[1]) for c in vectors]
            if taken := {sheet.find(each.column) for each in features} & self._taken[title]:
                raise InputError(
                    f"The model reads {taken.pop()!r} as a feature, so it must stay one."
                )
            encoded = apply_features(sheet, features, columns)
        for table_name, labels, rows in self._leakage_checks:
            if table_name == title:
                leakage.check_target_leakage(sheet, encoded, labels, rows, self._kinds[title])
        self.features[title], self.notes[title] = (
            encoded.features,
            self.notes[title] + encoded.notes,
        )
        return encoded.table

    def trained_features(self, title: str, made: bool = False) -> list[Feature]:
        """Those that are read from columns; or else those that are `made` without any."""
        features = (
            Feature(**each) for each in (self.trained or {}).get("features", {}).get(title, ())
        )
        return [each for each in features if (each.kind in ("structure", "constant")) == made]

    def finish(self, headings: Mapping[str, str], several: bool, **listing: Any) -> Tabular:
        lines = [
            line
            for title, heading in headings.items()
            for line in (heading, *(f"  {note}" for note in self.notes.get(title, ())))
        ]
        features = {t: [f._asdict() for f in own] for t, own in self.features.items() if own}
        encoding = {"roles": self.roles.to_lists(), "features": features, "several": several}
        return Tabular(encoding, (*lines, *self.closing), **listing)

    def remember(self, **roles: Any) -> None:
        self.roles = dataclasses.replace(self.roles, **roles)

    def _is_trained_target(self) -> bool:
        """Whether a checkpoint already predicts this target, so that its features are settled."""
        if self.trained is None:
            return False
        trained_target = self.trained.get("roles", {}).get("target", self.roles.target)
        return [*map(key, apart(trained_target))] == [*map(key, apart(self.roles.target))]

    def _locate(self, option: str) -> list[tuple[str, str]]:
        names = getattr(self.roles, option)
        is_remembered = names == (self.trained or {}).get("roles", {}).get(option)
        return self.tables.locate(names, f"--{option}", strict=not is_remembered)
