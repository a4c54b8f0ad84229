"""The work that needs JAX's backend. Each job is a process, so the parent holds no GPU memory."""

import hashlib
import importlib.metadata
import io
import json
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import zoo
from harness import environment, startup, storage
from harness.benchmarks.gpu_check.records import (
    AgreementResult,
    CheckResult,
    Environment,
    KernelResult,
    TrainingResult,
)

_REPEATED_EPOCHS = 5
_FIXTURE_SETTINGS = {"hidden": 8, "layers": 2, "epochs": 20}
_MAX_ARCHIVE_BYTES = 100_000


def describe_environment() -> Environment:
    """Return the device, the commit and the library versions."""
    description = environment.describe()
    versions = dict(description["versions"])
    for distribution in importlib.metadata.distributions(name="triton"):
        versions["triton"] = distribution.version
    return Environment(description["device"], description["commit"], versions)


def check_kernels(platform: str) -> CheckResult:
    """Compare the kernels with their references, and cache the verdict for later processes.

    Args:
        platform: "cuda" or "cpu".

    Returns:
        A result that passes if there are kernels and none has a failure.
    """
    from zoo.ops.self_test import run_self_test

    kernels = tuple(KernelResult(name, *report) for name, report in run_self_test(platform).items())
    failures = [f"{kernel.name}: {kernel.failure}" for kernel in kernels if kernel.failure]
    error = "\n".join(failures) if kernels else f"The self-test ran no kernel on {platform}."
    return CheckResult("failed" if error else "passed", error or None, kernels=kernels)


def train_and_digest(model: str, dataset_name: str) -> TrainingResult:
    """Train seed 0 for a few epochs with the model's recipe.

    Args:
        model: A registered model.
        dataset_name: An embedded dataset.

    Returns:
        Digests of the last epoch's weights, and of the training and validation curves.
    """
    from harness.experiment import Experiment, usual_task
    from harness.loop import Ongoing
    from zoo.weights import flatten

    dataset = zoo.load_dataset(dataset_name, usual_task(model))
    experiment = Experiment(model, dataset, None, {"epochs": _REPEATED_EPOCHS})
    trainer = experiment.trainer
    *_, state = trainer.fitting(experiment.inputs[0], 0, Ongoing(trainer.start(0)))
    arrays = flatten(experiment.twin.to_weights(*state.progress.model)) | {"curves": state.curves}
    digests = {
        name: hashlib.sha256(np.asarray(array).tobytes()).hexdigest()[:16]
        for name, array in arrays.items()
    }
    return TrainingResult(float(state.curves[-1, 0]), digests)


def check_agreement(model: str) -> CheckResult:
    """Run `zoo agree` on a model's default variant.

    Args:
        model: A registered model.

    Returns:
        A result that passes if every error is within `agreement.LIMITS`.
    """
    from harness.studies.agreement import LIMITS, agree

    environment.compile_hastily()
    record = agree(model, [{}])
    errors = AgreementResult(**{kind: record[kind] for kind in LIMITS})
    if record["ok"]:
        return CheckResult("passed", agreement=errors)
    return CheckResult("failed", f"The frameworks differ in {record['worst']}", agreement=errors)


def write_fixture(model: str, dataset_name: str, archive_path: str) -> CheckResult:
    """Train a small model, and pack its checkpoint and its predictions.

    Args:
        model: A registered model.
        dataset_name: An embedded dataset.
        archive_path: The ZIP file to write: `checkpoint/`, `predictions.npy` and `origin.json`.

    Returns:
        A result that passes if the predictions are finite and the archive is under 100 kB.
    """
    from harness import runs
    from harness.experiment import Experiment

    dataset = zoo.load_dataset(dataset_name)
    experiment = Experiment(model, dataset, None, _FIXTURE_SETTINGS)
    with tempfile.TemporaryDirectory() as root, storage.drafting(Path(archive_path)) as temporary:
        run_directory = Path(runs.train(experiment, 1, Path(root), baseline=False)["out"])
        predictions = np.asarray(zoo.load_pretrained(run_directory).predict(dataset.graph))
        buffer = io.BytesIO()
        np.save(buffer, predictions)
        origin = {"dataset": dataset_name} | environment.describe()
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted((run_directory / "checkpoint").rglob("*")):
                archive.write(path, path.relative_to(run_directory))
            archive.writestr("predictions.npy", buffer.getvalue())
            archive.writestr("origin.json", json.dumps(origin, indent=1))
    size = Path(archive_path).stat().st_size
    error = None
    if not np.isfinite(predictions).all():
        error = "The predictions are not finite."
    elif size >= _MAX_ARCHIVE_BYTES:
        error = f"The archive has {size} bytes; expected fewer than {_MAX_ARCHIVE_BYTES}."
    return CheckResult("failed" if error else "passed", error, archive_bytes=size)


if __name__ == "__main__":
    result_path, job_name, *job_arguments = sys.argv[1:]
    startup.collect_rarely()
    environment.keep_compiled_programs()
    Path(result_path).write_bytes(pickle.dumps(globals()[job_name](*job_arguments)))
