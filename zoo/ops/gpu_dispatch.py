"""Decides whether an op runs its GPU kernel, and says why wherever one does not."""

import functools
import importlib
import os
import warnings
from collections.abc import Callable
from typing import TypeVar

from zoo.ops import gpu_environment, self_test
from zoo.ops.kernels.errors import KernelCompilationError, KernelNotApplicable

Result = TypeVar("Result")


class FallbackWarning(RuntimeWarning):
    """A GPU kernel cannot be used, so XLA's form runs instead."""


def try_kernel(name: str, trace: Callable[[Callable], Result]) -> Result | None:
    """Trace a call of a GPU kernel, if that kernel can run.

    Args:
        name: A `module.function` of `zoo.ops.kernels.gpu`.
        trace: Calls that function on the op's arguments.

    Returns:
        The result of `trace`, or None if the op should use XLA's form.
    """
    module_name, function_name = name.split(".")
    if module_name not in get_enabled_modules():
        return None
    module = importlib.import_module(f"zoo.ops.kernels.gpu.{module_name}")
    try:
        return trace(getattr(module, function_name))
    except KernelNotApplicable:
        return None
    except KernelCompilationError as error:
        _warn_of_fallback(name, f"it failed to compile for these shapes ({error})")
        return None


def get_enabled_modules() -> tuple[str, ...]:
    """Return the modules of `zoo.ops.kernels.gpu` that programs for CUDA use."""
    if os.environ.get("ZOO_KERNELS") == "1":
        return self_test.MODULES
    return () if gpu_environment.get_cuda_device() is None else _get_verified_modules()


@functools.cache
def _get_verified_modules() -> tuple[str, ...]:
    try:
        reports = self_test.get_reports("cuda")
    except OSError as error:
        _warn_of_fallback("all ops", f"the self-test could not run ({error}); check ZOO_CACHE")
        return ()
    for failure in dict.fromkeys(report.failure for report in reports.values() if report.failure):
        names = [name for name, report in reports.items() if report.failure == failure]
        _warn_of_fallback(", ".join(names), failure)
    return tuple(name for name, report in reports.items() if not report.failure)


@functools.cache  # once per process: JAX resets the warnings registry as it traces
def _warn_of_fallback(names: str, reason: str) -> None:
    message = (
        f"XLA's form replaces the GPU kernels for {names}: {reason}. "
        "Results may then differ in the last bits between runs."
    )
    warnings.warn(message, FallbackWarning, stacklevel=1)
