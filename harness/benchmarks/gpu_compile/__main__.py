"""Compile a training step of every model for an H100, and tabulate what it launches."""

import argparse
import importlib.metadata
import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from harness import environment, storage
from harness.benchmarks.gpu_compile.compiler import GPU_NAME, compile_for_h100
from harness.benchmarks.gpu_compile.hlo import StepProfile, profile_step
from harness.peers.ours import build_experiment
from harness.peers.race import save_data
from harness.peers.workloads import ARRAYS, WORKLOADS, Workload
from harness.report import files
from harness.report.tables import Table
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.ops.gpu_dispatch import FallbackWarning

_LARGER_WORKLOADS = (
    "gcnii.mid.128",
    "gcn.big.256",
    "gat.big.128",
    "rgcn.hgb_dblp.64",
    "sage.pubmed.256.1024",
)
_HEADER = (
    "workload",
    "launches",
    "of the zoo's kernels",
    "float scatters",
    "sorts",
    "temporary MB",
    "peak MB",
)


def select_workloads() -> list[Workload]:
    """Return the first workload of each model, and some larger ones."""
    first = [next(w for w in WORKLOADS if w.model == model) for model in CONFIGS]
    return first + [workload for workload in WORKLOADS if workload.name in _LARGER_WORKLOADS]


def profile_workload(workload: Workload) -> StepProfile:
    """Compile the harness's training loop for a workload, in linen, and count its launches."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "arrays.npz"
        save_data(workload, path)
        with np.load(path) as archive:
            arrays = ARRAYS[workload.family](**archive)
    experiment = build_experiment(workload, arrays, FRAMEWORKS[0])
    return profile_step(compile_for_h100(*experiment.trainer.program(experiment.inputs[0])))


def format_report(profiles: dict[str, StepProfile]) -> str:
    """Return the Markdown page for these profiles, by workload name."""
    rows = [
        [name, *map(str, counts), f"{temporary_mb:,.1f}", f"{peak_mb:,.1f}"]
        for name, (*counts, temporary_mb, peak_mb) in profiles.items()
    ]
    versions = f"JAX {jax.__version__} and Triton {importlib.metadata.version('triton')}"
    sections = [
        f"{files.TITLE}: training steps compiled for an H100",
        f"**Compiled, not run or timed.** `make compile-gpu` compiled each step for an {GPU_NAME} "
        f"with {versions}, at commit {environment.describe()['commit']}. "
        "`docs/gpu.md` gives the method. A workload is a model, its data, its width and any batch "
        "size.",
        Table(list(_HEADER), rows).markdown(),
    ]
    return "\n\n".join(sections) + "\n"


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command, with these arguments or the process's."""
    parser = argparse.ArgumentParser(
        "python -m harness.benchmarks.gpu_compile", description=__doc__
    )
    parser.add_argument("--out", type=Path, default=storage.LOCAL / "gpu-compiled")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL|DATA|MODEL.DATA")
    arguments = parser.parse_args(argv)
    only = set(arguments.only)
    workloads = [w for w in select_workloads() if not only or only & w.aliases]
    if not workloads:
        parser.error(f"--only {' '.join(arguments.only)} matches no workload")
    files.check_writable(arguments.out)
    arguments.out.mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_platforms", "cpu")
    os.environ["ZOO_KERNELS"] = "1"
    warnings.simplefilter("error", FallbackWarning)
    profiles = {}
    for workload in tqdm(workloads, disable=None):
        profiles[workload.name] = profile_workload(workload)
        (arguments.out / files.REPORT).write_text(format_report(profiles), "utf-8")
    print(f"Report: {arguments.out / files.REPORT}")


if __name__ == "__main__":
    main()
