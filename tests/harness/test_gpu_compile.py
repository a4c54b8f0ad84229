"""Whole training steps, compiled for an H100 by XLA's GPU compiler."""

import importlib.util

import jax
import pytest

from harness.benchmarks.gpu_compile.__main__ import format_report, profile_workload
from harness.benchmarks.gpu_compile.compiler import compile_for_h100
from harness.benchmarks.gpu_compile.hlo import profile_step
from harness.experiment import Experiment
from harness.peers.workloads import Workload
from tests.harness.test_accelerators import STEPS
from tests.tiers import sampling
from zoo import ops
from zoo.configs import FRAMEWORKS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::zoo.ops.gpu_dispatch.FallbackWarning"),
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ("triton", "jax_cuda13_plugin"))),
        reason="needs the gpu-compile extra",
    ),
]


def profile_model(name, monkeypatch):
    monkeypatch.setenv("ZOO_KERNELS", "1")
    model, dataset, settings = STEPS[name]
    experiment = Experiment(model, dataset, FRAMEWORKS[list(STEPS).index(name) % 2], settings)
    compiled = compile_for_h100(*experiment.trainer.program(experiment.inputs[0]))
    return profile_step(compiled), experiment


@sampling(STEPS, "gat", "gine", "rgcn", "gae", "transe", "sampled-rgcn")
def test_step_uses_the_kernels_and_has_no_float_scatter(name, monkeypatch):
    profile, experiment = profile_model(name, monkeypatch)
    assert profile.kernel_count > 0
    assert profile.float_scatter_count == 0
    if experiment.dataset.level == "node" and not experiment.recipe.training.fanout:
        assert profile.sort_count == 0


def test_benchmarked_gat_step_keeps_its_launch_count(monkeypatch):
    monkeypatch.setenv("ZOO_KERNELS", "1")
    profile = profile_workload(Workload("gat", "citeseer", 64, 2))
    # JAX 0.10 misses the target of 70: it copies every parameter, and fuses fewer key splits.
    assert profile.launch_count <= (70 if jax.__version_info__ >= (0, 11) else 75)
    assert format_report({"gat": profile}).count(f"| gat | {profile.launch_count} |") == 1


def test_profile_counts_the_scatters_of_the_reference_form(monkeypatch):
    with ops.use_kernels(False):
        profile, _ = profile_model("gcn", monkeypatch)
    assert profile.kernel_count == 0
    assert profile.float_scatter_count > 0
