"""What each stage checks, in the order in which it starts."""

from collections.abc import Collection
from typing import NamedTuple

from harness.peers.workloads import Workload
from zoo.configs import CONFIGS

STAGES = ("kernels", "repeatability", "speed", "agreement", "fixture")


class TrainingCase(NamedTuple):
    """A model and an embedded dataset. A control runs with ZOO_KERNELS=0 and is not judged."""

    model: str
    dataset: str
    is_control: bool = False

    @property
    def name(self) -> str:
        return f"{self.model}.{self.dataset}" + ".kernels_off" * self.is_control

    @property
    def aliases(self) -> set[str]:
        """The names that select this case in `--only`."""
        return {self.model, self.dataset, f"{self.model}.{self.dataset}", self.name}


class Plan(NamedTuple):
    """The selected items of each stage."""

    kernels: list[str]
    repeatability: list[TrainingCase]
    speed: list[Workload]
    agreement: list[str]
    fixture: list[TrainingCase]

    def list_items(self) -> list[tuple[str, str]]:
        """Return the stage and the name of each item."""
        return [
            (stage, item if isinstance(item, str) else item.name)
            for stage, items in self._asdict().items()
            for item in items
        ]


SELF_TEST = "self-test"
FIXTURE = TrainingCase("gin", "mutag")
# The slowest to compile start first.
_REPEATED = (
    TrainingCase("hgt", "imdb"),
    TrainingCase("rgcn", "imdb"),
    TrainingCase("gin", "mutag"),
    *(TrainingCase(model, "citeseer") for model in ("gat", "gatv2", "gcn", "sage", "gae")),
    TrainingCase("complex", "umls"),
    *(TrainingCase(model, "citeseer", is_control=True) for model in ("gat", "gcn")),
)
# The two on `big` are far apart, because they cannot be in GPU memory at the same time.
_WORKLOADS = (
    Workload("gcn", "citeseer", 16, 2),
    Workload("gat", "citeseer", 64, 2),
    Workload("gat", "big", 128, 2),
    Workload("gcn", "mid", 128, 3),
    Workload("hgt", "imdb", 64, 2, family="typed"),
    Workload("gcnii", "mid", 128, 8),
    Workload("gat", "mid", 128, 3),
    Workload("rgcn", "imdb", 64, 2, family="typed"),
    Workload("gatv2", "mid", 128, 3),
    Workload("gin", "citeseer", 64, 2),
    Workload("gcn", "big", 256, 3),
    Workload("sage", "mid", 128, 3),
    Workload("gcn", "hubs", 64, 3),
    Workload("gin", "mutag", 64, 4, 32, "batched"),
)
# These use the most kernels.
_FIRST_MODELS = ("gat", "gatv2", "hgt", "rgcn", "han", "gcn", "sage", "gin", "gine", "mpnn", "topk")
_MODELS = tuple(dict.fromkeys((*_FIRST_MODELS, "diffpool", "gps", "monet", "gae", *CONFIGS)))


def build_plan(stages: Collection[str], only: Collection[str] = ()) -> Plan:
    """Select the items to run.

    Args:
        stages: A subset of `STAGES`.
        only: Names of models, datasets or workloads; empty selects all. It does not apply to the
            kernel self-test.

    Returns:
        The selected items, with an empty list for each other stage.

    Raises:
        ValueError: If a name in `only` matches no item of `stages`.
    """
    unmatched = set(only)

    def is_selected(stage: str, aliases: set[str]) -> bool:
        if stage not in stages:
            return False
        unmatched.difference_update(aliases)
        return not only or not aliases.isdisjoint(only)

    plan = Plan(
        [SELF_TEST] if "kernels" in stages else [],
        [case for case in _REPEATED if is_selected("repeatability", case.aliases)],
        [workload for workload in _WORKLOADS if is_selected("speed", workload.aliases)],
        [model for model in _MODELS if is_selected("agreement", {model})],
        [FIXTURE] if is_selected("fixture", FIXTURE.aliases) else [],
    )
    if unmatched:
        raise ValueError(f"--only {min(unmatched)} matches no item of --stages {' '.join(stages)}")
    return plan
