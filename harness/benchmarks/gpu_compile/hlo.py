"""Counts what one iteration of a compiled program's training loop launches."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPCODE = re.compile(r" (fusion|custom-call|sort|copy|while|call)\(")
_CALLEE = re.compile(r"(?:calls|body|to_apply)=%([\w.\-]+)")
_FLOAT_SCATTER = re.compile(r"= \(?b?f\d+\[[^\n]* scatter\(")
_SORT = re.compile(r' sort\(|cub[\w.$]*sort|name = \\?"zoo_sort', re.IGNORECASE)


class StepProfile(NamedTuple):
    launch_count: int
    kernel_count: int  # of the launches, those of the zoo's own kernels
    float_scatter_count: int
    sort_count: int
    temporary_mb: float
    peak_mb: float  # arguments, results and temporaries


def list_step_launches(hlo: str) -> list[str]:
    """List the launches in the body of the largest loop.

    A nested loop's body counts once. A conditional's branches, which hold validation, do not count.

    Args:
        hlo: The text of an optimised module.

    Returns:
        For each launch, its instruction followed by the computation that it fuses, if any.
    """
    bodies = dict(_COMPUTATION.findall(hlo))

    def walk(name: str) -> Iterator[str]:
        for line in bodies[name].splitlines():
            opcode = _OPCODE.search(line)
            callee = _CALLEE.search(line)
            if opcode and callee and opcode[1] in ("while", "call"):
                yield from walk(callee[1])
            elif opcode:
                yield f"{line}\n{bodies[callee[1]]}" if callee else line

    return max((list(walk(name)) for name in re.findall(r"body=%([\w.\-]+)", hlo)), key=len)


def profile_step(compiled: Any) -> StepProfile:
    """Return the counts for the training loop of a `jax.stages.Compiled`, and its memory."""
    launches = list_step_launches(compiled.as_text())
    memory = compiled.memory_analysis()
    result_bytes = memory.output_size_in_bytes - memory.alias_size_in_bytes
    peak_bytes = memory.argument_size_in_bytes + result_bytes + memory.temp_size_in_bytes
    return StepProfile(
        launch_count=len(launches),
        kernel_count=sum("xla.gpu.ptx" in launch for launch in launches),
        float_scatter_count=sum(bool(_FLOAT_SCATTER.search(launch)) for launch in launches),
        sort_count=sum(bool(_SORT.search(launch)) for launch in launches),
        temporary_mb=memory.temp_size_in_bytes / 2**20,
        peak_mb=peak_bytes / 2**20,
    )
