"""Check the kernels, bitwise repeatability, speed and framework parity on one GPU."""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import jax

from harness import storage
from harness.benchmarks.gpu_check.plan import STAGES, build_plan
from harness.benchmarks.gpu_check.runner import Options, run_check
from harness.report.files import REPORT, check_writable
from zoo.errors import InputError

_MAX_DEFAULT_JOBS = 16  # which fill an 80 GB GPU


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Args:
        argv: The command-line arguments; by default, the process's.

    Returns:
        The exit status: 1 if a check failed or did not finish, otherwise 0.
    """
    parser = _build_parser()
    arguments = parser.parse_args(argv)
    try:
        plan = build_plan(arguments.stages, arguments.only)
        check_writable(arguments.out)
    except (ValueError, InputError) as error:
        parser.error(str(error))
    pyg_python = shutil.which(arguments.pyg)
    if pyg_python is None:
        parser.error(f"--pyg {arguments.pyg} is not an executable")
    if min(arguments.jobs, arguments.deadline, arguments.timeout) <= 0:
        parser.error("--jobs, --deadline and --timeout must be positive")
    jax.config.update("jax_platforms", "cpu")  # only the workers use the GPU
    os.environ.pop("ZOO_KERNELS", None)  # the workers get the default that users get
    options = Options(
        str(Path(pyg_python).absolute()),  # resolving symlinks would leave a virtual environment
        arguments.out,
        arguments.device,
        arguments.jobs,
        arguments.deadline,
        arguments.timeout,
        arguments.without,
        arguments.commit,
    )
    store = run_check(plan, options)
    print(f"{'Passed' if store.has_passed else 'Failed'}. Report: {arguments.out / REPORT}")
    return 0 if store.has_passed else 1


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m harness.benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    job_count = min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_JOBS)
    add("--pyg", required=True, metavar="PYTHON", help="an interpreter with PyTorch Geometric")
    add("--out", type=Path, default=storage.LOCAL / "gpu-check", help="default: %(default)s")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses without a GPU")
    add("--stages", nargs="+", choices=STAGES, default=STAGES, help="default: all")
    add("--only", nargs="+", default=[], metavar="NAME", help="MODEL, DATA or MODEL.DATA")
    add("--without", nargs="+", default=[], metavar="LIBRARY[.STYLE]", help="targets not to time")
    add("--jobs", type=int, default=job_count, help="busy processes; memory use is proportional")
    add("--deadline", type=float, default=460, help="seconds in total (default: %(default)s)")
    add("--timeout", type=float, default=180, help="seconds per process (default: %(default)s)")
    add("--commit", help="the commit to report, for a copy of the checkout without .git")
    return parser


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are killed
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. The report contains the items that had finished.")
