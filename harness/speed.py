"""How long a training step and an inference take."""

import statistics
from collections.abc import Callable
from typing import Any

import jax

from harness import hosts
from harness.experiment import Experiment
from harness.timing import ms_per_call

_SAMPLES = 5
_PATIENCE = 8  # times the seconds asked for, after which a slow model gets no more samples


def measure(experiment: Experiment, seconds: float) -> dict[str, Any]:
    """Compile, then spend about `seconds` on each timing. Batches count with their preparation."""
    compile_s, trainer, inputs = experiment.compile(), experiment.trainer, experiment.inputs[0]
    call_ms = median_ms(trainer.stepper(inputs), seconds, trainer.fewest_calls)
    model, work = trainer.start(0).model, trainer.work(inputs)

    def infer(count: int) -> None:
        for _ in range(count):
            jax.block_until_ready(work.infer(model))

    infer(1)
    return {
        "compile_s": compile_s,
        "step_ms": call_ms / work.steps,
        "inference_ms": median_ms(infer, seconds, 1) / work.inferences,
        "edges_per_s": work.edges / call_ms * 1e3,
        "training_precision": experiment.training_precision,
    }


def median_ms(run: Callable[[int], None], seconds: float, fewest: int) -> float:
    """The median, over a few batches of calls, of the time per call."""

    def timed(count: int) -> float:
        return hosts.agreed(ms_per_call(run, count))

    count = max(int(1e3 * seconds / _SAMPLES / timed(1)) + 1, fewest)
    samples = [timed(count)]
    while len(samples) < _SAMPLES and count * sum(samples) < 1e3 * _PATIENCE * seconds:
        samples.append(timed(count))
    return statistics.median(samples)
