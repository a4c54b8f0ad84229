"""The models of knowledge graphs that are tables: a row per entity, and one per relation."""

import dataclasses
from typing import ClassVar, Literal

from zoo.errors import InputError
from zoo.settings import Amount, Count, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class TripleConfig(Settings):
    scoring: ClassVar[Literal["transe", "rotate", "complex", "distmult"]]
    predicts: ClassVar[str] = "triple"

    entities: Count
    relations: Count  # without their inverses
    hidden: Count = 128  # real numbers per entity; a complex number takes two
    init_range: Amount = 0.1  # the tables start uniform between ± this
    reciprocal: bool = False  # heads are predicted with relations of their own
    unit_entities: bool = False  # each entity's row is scaled to length 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scoring in ("rotate", "complex") and self.hidden % 2:
            raise InputError(f"hidden ({self.hidden}) counts real numbers, so it must be even.")
        if not self.init_range:
            raise InputError("init_range must be above 0.")

    @property
    def shapes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Of the table of entities, and of that of relations."""
        width = self.hidden // 2 if self.scoring == "rotate" else self.hidden
        return (self.entities, self.hidden), (self.relations * (1 + self.reciprocal), width)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransEConfig(TripleConfig):
    """Knowledge graphs: a relation is a translation (Bordes et al. 2013)."""

    scoring = "transe"


@dataclasses.dataclass(frozen=True, kw_only=True)
class RotatEConfig(TripleConfig):
    """Knowledge graphs: a relation is a rotation of complex numbers (Sun et al. 2019)."""

    scoring = "rotate"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ComplExConfig(TripleConfig):
    """Knowledge graphs: a product of three complex vectors (Trouillon et al. 2016)."""

    scoring = "complex"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistMultConfig(TripleConfig):
    """Knowledge graphs: a product of three real vectors (Yang et al. 2015)."""

    scoring = "distmult"
