"""What Triton's compiler makes of the GPU kernels."""

import math
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from tests.ops.test_kernel_paths import compute_all_gradients
from tests.support.gpu import list_kernel_names, needs_triton
from tests.tiers import exhaustive
from zoo import ops

pytestmark = [
    needs_triton,
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::zoo.ops.gpu_dispatch.FallbackWarning"),
]


@pytest.fixture(autouse=True)
def _force_kernels(monkeypatch):
    monkeypatch.setenv("ZOO_KERNELS", "1")


def lower_for_cuda(function, edge_count, shape, dtype):
    def run(senders, x):
        return function(ops.Adjacency.build(senders, senders[::-1], len(x), len(x)), x)

    types = (jax.ShapeDtypeStruct((edge_count,), jnp.int32), jax.ShapeDtypeStruct(shape, dtype))
    return jax.jit(run).trace(*types).lower(lowering_platforms=("cuda",)).as_text()


def sum_and_dot(edges, x):
    return ops.aggregate(edges, x, "sum", ops.edge_dot(edges, x, x))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("width", [1, 7, 8, 16, 1000])
def test_sum_and_dot_compile_at_any_width(width, dtype):
    text = lower_for_cuda(sum_and_dot, 200_000, (5000, 1, width), dtype)
    assert {"sum", "sum_chunks", "edge_dot"} <= list_kernel_names(text)


@pytest.mark.parametrize(
    ("heads", "features", "dtype"),
    [
        (8, 16, "float32"),
        exhaustive(3, 5, "float64"),
        *(exhaustive(h, f, "float32") for h in (1, 3) for f in (2, 4, 8, 40, 160)),
    ],
)
def test_kernels_have_no_atomics_and_no_array_of_edges_times_width(heads, features, dtype):
    with jax.enable_x64(dtype == "float64"):
        text = lower_for_cuda(compute_all_gradients, 1_000_000, (5000, heads, features), dtype)
    assert {"attend", "attend_by_sender", "max_gradient"} <= list_kernel_names(text)
    assert not re.search(r"\b(atom|red)\.", text.replace("\\09", " "))
    shapes = re.findall(r"<([\dx]+)xf(?:32|64)>", text)
    assert max(math.prod(map(int, shape.split("x"))) for shape in shapes) <= 1_000_000 * heads


def test_other_graph_sizes_reuse_the_kernel_from_the_disk_cache(tmp_path, monkeypatch):
    from zoo.ops.kernels.gpu.compilation import compile_variant

    def compile_and_list(node_count):
        compile_variant.cache_clear()
        lower_for_cuda(ops.aggregate, 30_000, (node_count, 13), "float32")
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.ptx")}

    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    first = compile_and_list(1001)
    assert len(first) == 1
    assert compile_and_list(2002) == first


def test_program_for_cpu_does_not_import_triton():
    script = """
import sys, numpy
from zoo import ops
ops.aggregate(ops.Adjacency.build([0], [1], 2, 2), numpy.ones((2, 3), "f4"))
sys.exit("triton" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
