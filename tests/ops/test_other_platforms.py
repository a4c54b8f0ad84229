"""The ops' own tests, run on the GPU kernels in Triton's interpreter and on the forms for TPU."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from tests.graphs import awkward_graph
from tests.ops.test_kernels import gradient_of_all_ops, hub_graph
from tests.support.gpu import needs_triton
from tests.tiers import exhaustive

# The other cases of test_formulas.py have no form of their own for these platforms.
SKIPPED = "not (-plain or [plain or shells or (global and not float32) or norm or refused)"
SUITES = {
    "values": ("tests/ops/test_formulas.py", "not (transformations or tiles)"),
    "widths": ("tests/ops/test_formulas.py", "tiles"),
    "transformations": (
        "tests/ops/test_formulas.py",
        "transformations and (head or attend or max)",
    ),
    "all-transformations": ("tests/ops/test_formulas.py", "transformations"),
    "segments": ("tests/ops/test_pooling.py tests/ops/test_triples.py", "not ranks"),
    "paths": ("tests/ops/test_kernel_paths.py", "not million"),
    "million": ("tests/ops/test_kernel_paths.py", "million"),
}


def run_suite(suite, *plugins):
    paths, selection = SUITES[suite]
    options = ["-q", "-x", "-m", "", "-p", "no:cacheprovider"]
    for plugin in plugins:
        options += ["-p", f"tests.support.{plugin}"]
    command = [sys.executable, "-m", "pytest", *options, "-k", f"({selection}) and {SKIPPED}"]
    root = Path(__file__).parents[2]
    result = subprocess.run([*command, *paths.split()], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]


@needs_triton
@pytest.mark.slow
@pytest.mark.parametrize(
    "suite",
    [
        "values",
        "widths",
        "transformations",
        "segments",
        "paths",
        exhaustive("all-transformations"),
    ],
)
def test_gpu_kernels_pass_the_ops_tests_in_the_interpreter(suite):
    run_suite(suite, "interpreter", "small_tiles")


@needs_triton
@pytest.mark.exhaustive
def test_gpu_kernels_reduce_a_hub_of_a_million_with_the_default_tiles():
    run_suite("million", "interpreter")


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["values", exhaustive("all-transformations")])
def test_tpu_forms_pass_the_ops_tests(suite):
    run_suite(suite, "tpu_forms")


def test_tpu_export_declares_every_float_scatter_sorted_or_unique():
    _, x = hub_graph()
    graph = awkward_graph(n_nodes=len(x))
    exported = jax.export.export(jax.jit(gradient_of_all_ops), platforms=["tpu"])
    text = exported(graph, x.astype("bfloat16")).mlir_module()
    scatters = re.findall(r'"stablehlo.scatter"([^\n]*)\n[^\n]*tensor<(b?f\d+)>', text)
    assert {dtype for _, dtype in scatters} == {"f32"}
    assert all(
        re.search("(indices_are_sorted|unique_indices) = true", line) for line, _ in scatters
    )
    assert re.search(r"stablehlo.gather.*indices_are_sorted = true", text)
