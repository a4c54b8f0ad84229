"""What each library's `build` gives to be timed."""

from collections.abc import Callable
from typing import Any, NamedTuple

MEASURES = ("step", "inference")
OURS = ("ours", "loop")  # the harness, and a user's own loop
KERNELS_OFF = "kernels_off"  # the harness with ZOO_KERNELS=0
NOT_BASELINES = (*OURS, KERNELS_OFF)
COMPILED_STYLES = ("compiled", "compiled_graphed")  # under torch.compile
GRAPHED_STYLES = ("graphed", "compiled_graphed")  # captured as a CUDA graph
Run = Callable[[int], None]  # makes so many calls, and waits for them


class Contender(NamedTuple):
    step: Run
    facts: dict[str, Any]
    inference: Run | None = None
    fewest_steps: int = 1  # in a call of `step`
    explain: Callable[[], dict[str, Any]] = dict  # the floor and the profile, after the timing
    measure_program_mb: Callable[[], float] | None = None  # the memory that XLA assigns to a step


def repeated(call: Callable[[], Any]) -> Run:
    def run(count: int) -> None:
        for _ in range(count):
            call()

    return run
