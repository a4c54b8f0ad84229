"""Times one workload with the kernels on and off, and compares it with PyG."""

from collections.abc import Collection, Mapping, Sequence

from harness.benchmarks.gpu_check.records import CheckResult, TargetResult
from harness.peers import leads
from harness.peers.contender import COMPILED_STYLES, KERNELS_OFF, NOT_BASELINES
from harness.peers.race import Who, contenders
from harness.peers.workloads import Workload
from harness.storage import Record
from zoo.configs import FRAMEWORKS

# PyG's HGTConv indexes with host tensors, which a CUDA graph cannot capture.
_UNCAPTURABLE_MODELS = ("hgt",)


def select_targets(workload: Workload, device: str, without: Collection[str]) -> list[Who]:
    """List the libraries and styles to time.

    Args:
        workload: The model and the data.
        device: "cuda" or "cpu". CUDA graph styles are excluded on CPU.
        without: Libraries, or `library.style` names, to exclude.

    Returns:
        Both frameworks, linen with its kernels off, and PyG's styles.
    """
    excluded = {"dgl", "loop", *without}
    if workload.model not in _UNCAPTURABLE_MODELS:  # `compiled_graphed` has the same kernels
        excluded.add("pyg.compiled")
    targets = contenders(workload, device, excluded)
    kernels_off = (KERNELS_OFF, FRAMEWORKS[0])
    if kernels_off not in targets and excluded.isdisjoint({KERNELS_OFF, ".".join(kernels_off)}):
        targets.insert(sum(library == "ours" for library, _ in targets), kernels_off)
    return targets


def sort_by_compile_time(targets: Sequence[Who]) -> list[Who]:
    """Order targets so that the slowest to compile start first.

    Args:
        targets: Libraries and styles.

    Returns:
        Those under `torch.compile`, then JAX's, then eager PyTorch's.
    """
    return sorted(targets, key=lambda who: (who[1] not in COMPILED_STYLES, who[0] == "pyg"))


def summarize_timings(
    targets: Sequence[Who], rows: Sequence[Record], errors: Mapping[Who, str]
) -> CheckResult:
    """Judge a workload's timings.

    Args:
        targets: The libraries and styles that were started.
        rows: The records of those that finished, from `Race.run`.
        errors: The error text of the others.

    Returns:
        A result whose speedup is the fastest baseline's time over the slower framework's. It fails
        if one of the zoo's targets failed or no baseline finished; a low speedup is no failure.
    """
    results = {who: TargetResult(*who, error=error) for who, error in errors.items()}
    for row in rows:
        who = (row["library"], row["style"])
        measurements = (row["step_ms"], row["peak_mb"], row.get("program_mb"))
        results[who] = TargetResult(*who, *measurements, row["versions"])
    libraries = {row["library"] for row in rows}
    failures = [f"{'.'.join(who)} failed." for who in errors if who[0] in NOT_BASELINES]
    speedup = None
    if libraries.issubset(NOT_BASELINES):
        failures.append("No baseline finished.")
    elif "ours" in libraries and all(library != "ours" for library, _ in errors):
        speedup = leads.lead(rows, "step_ms")
    return CheckResult(
        "failed" if failures else "passed",
        " ".join(failures) or None,
        targets=tuple(results[who] for who in targets),
        speedup=speedup,
    )
