"""What can be known about GPUs and TPUs without one."""

import itertools
import re
import subprocess
import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest

from harness.experiment import Experiment
from harness.recipes import level_of, sampled_variants
from harness.studies import agreement
from harness.studies.agreement import toy_for
from harness.studies.toys import toy
from tests.tiers import exhaustive
from zoo import checkpoint, ops
from zoo.configs import CONFIGS, FRAMEWORKS

STEPS = {
    **{name: (name, toy_for(name, {}), {}) for name in CONFIGS},
    **{f"sampled-{v['aggregator']}": ("sage", toy("node"), v) for v in sampled_variants("sage")},
    **{f"sampled-{name}": (name, toy("typed"), {"fanout": 2}) for name in ("rgcn", "hgt")},
}


def exported(name, framework, **settings):
    """The whole program that the trainer runs: loop, loss, gradient and update."""
    model, dataset, own = STEPS[name]
    experiment = Experiment(model, dataset, framework, own | settings)
    function, arguments = experiment.trainer.program(experiment.inputs[0])
    return jax.export.export(function, platforms=["cuda", "tpu"])(*arguments).mlir_module()


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.slow
def test_every_training_step_exports_for_cuda_and_tpu_in_mixed_precision(name):
    text = exported(name, FRAMEWORKS[list(STEPS).index(name) % 2], precision="bf16")
    assert "@zoo_" not in text
    products = re.findall(r"dot_general.*-> tensor<.*?(bf16|f32)>", text)
    assert "bf16" in products or level_of(STEPS[name][0], {}) == "triple"


@pytest.mark.parametrize("name", ["gat", "hgt", "diffpool", "complex"])
@pytest.mark.slow
def test_the_precision_that_agree_asks_for_reaches_every_product(name):
    with jax.default_matmul_precision("highest"):
        products = re.findall(r"stablehlo.dot_general.*", exported(name, "linen"))
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("model", "variant"),
    [
        ("sage", sampled_variants("sage")[1]),
        exhaustive("gps", {}),
        exhaustive("gin", {"readout": "sum"}),
    ],
)
@pytest.mark.slow
def test_the_twins_agree_although_scatters_add_in_any_order(monkeypatch, model, variant):
    in_order, seeds = jax.ops.segment_sum, itertools.count()

    def shuffled(values, segments, *rest):
        order = np.random.default_rng(next(seeds)).permutation(len(segments))
        return in_order(values[order], segments[order], *rest)

    monkeypatch.setattr(jax.ops, "segment_sum", shuffled)
    with ops.use_kernels(False):
        gaps = agreement.compare(model, variant)
    assert all(gap <= agreement.LIMITS[kind] for kind, (gap, _) in gaps.items()), gaps
    assert gaps["training"][0] > 0


def test_mixed_precision_keeps_the_weights_wide_and_the_score(cli):
    line = "train gin blobs.npz --set epochs=40 --json"
    wide, mixed = cli(line).json, cli(f"{line} --precision BF16").json
    assert mixed["mean"] == pytest.approx(wide["mean"], abs=0.07)
    first, second = (jax.tree.leaves(checkpoint.load(r["out"]).weights) for r in (wide, mixed))
    assert {leaf.dtype.name for leaf in second} == {"float32"}
    assert not np.array_equal(first[-1], second[-1])


@pytest.mark.parametrize(
    ("gpus", "expected_extra"),
    [
        (["580.65.06, 9.0"], "cuda"),
        (["590.44.01, 7.5", "590.44.01, 12.0"], "cuda"),
        (["575.57.08, 9.0"], "cuda12"),
        (["580.65.06, 7.0"], "cuda12"),
        (["580.65.06, 6.1", "580.65.06, 8.6"], "cuda12"),
        (['Field "compute_cap" is not a valid field to query.'], "cuda12"),
        ([], None),
    ],
)
def test_make_selects_cuda_extra_by_driver_and_compute_capability(
    tmp_path, monkeypatch, gpus, expected_extra
):
    (tmp_path / "listing").write_text("GPU 0: a model\n" * len(gpus))
    (tmp_path / "query").write_text("".join(f"{gpu}\n" for gpu in gpus))
    script = f'cd "{tmp_path}"; if [ "$1" = -L ]; then cat listing; else cat query; fi'
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    monkeypatch.delenv("ACCELERATOR", raising=False)
    root = Path(__file__).parents[2]
    commands = subprocess.check_output(["make", "-nB", "bench"], cwd=root, text=True)
    extras = re.search(r'-e "\.\[(.*)\]"', commands)[1].split(",")
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert set(extras) <= project["optional-dependencies"].keys()
    cuda_extras = [extra for extra in extras if extra.startswith("cuda")]
    assert cuda_extras == ([expected_extra] if expected_extra else [])
