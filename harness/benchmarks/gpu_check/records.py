"""The typed results of a GPU check."""

import dataclasses
from typing import Literal

# A control is "reported", because it has no expected outcome.
Status = Literal["passed", "reported", "failed", "unfinished"]


@dataclasses.dataclass(frozen=True)
class Environment:
    device: str = "unknown"
    commit: str = "unknown"
    versions: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class KernelResult:
    name: str
    relative_error: float | None
    kernel_ms: float | None
    reference_ms: float | None
    failure: str | None


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """One process's training run. `digests` has an entry per weight array, and one for curves."""

    final_loss: float
    digests: dict[str, str]


@dataclasses.dataclass(frozen=True)
class TargetResult:
    """One library and style on one workload. On batches, `step_ms` is for an epoch."""

    library: str
    style: str
    step_ms: float | None = None
    peak_mb: float | None = None
    program_mb: float | None = None
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    error: str | None = None

    @property
    def name(self) -> str:
        return f"{self.library}.{self.style}"


@dataclasses.dataclass(frozen=True)
class AgreementResult:
    """The errors that `agreement.LIMITS` bounds; None where one is not finite."""

    outputs: float | None
    gradients: float | None
    training: float | None
    initialisation: float | None


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """The outcome of one item. Only the fields of its own stage are set."""

    status: Status
    error: str | None = None
    kernels: tuple[KernelResult, ...] = ()
    runs: tuple[TrainingResult, ...] = ()
    targets: tuple[TargetResult, ...] = ()
    speedup: float | None = None
    agreement: AgreementResult | None = None
    archive_bytes: int | None = None


@dataclasses.dataclass(frozen=True)
class Item:
    """One unit of a stage. Times are in seconds since the command started."""

    stage: str
    name: str
    result: CheckResult = CheckResult("unfinished")
    start_s: float | None = None
    end_s: float | None = None
