"""What the CPU kernels promise beyond right values."""

import os
import re
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.graphs import assert_close, awkward_graph, make_graph
from zoo import ops
from zoo.ops import edge_forms
from zoo.ops.kernels.cpu import abi


def all_ops(graph, x):
    edges = ops.adjacency_of(graph)
    sums = sum(ops.aggregate(edges, x, reduction) for reduction in ("sum", "mean", "max"))
    alpha = ops.edge_softmax(edges, ops.edge_dot(edges, x, x) / 8)
    return sums + ops.aggregate(edges, x, "sum", alpha) + ops.attend(edges, x[..., 0], x[..., 1], x)


def gradient_of_all_ops(graph, x):
    return jax.value_and_grad(lambda x: jnp.tanh(all_ops(graph, x) / 50).mean(0).sum())(x)


def hub_graph():
    """Large enough for many chunks; a third of the edges meet at one node."""
    graph = awkward_graph(n_nodes=500, n_edges=30_000, features=64)
    graph.receivers[:10_000] = 7
    return graph, graph.nodes.reshape(-1, 2, 32)


def test_kernels_are_the_default_and_the_switch_removes_them():
    lower = jax.jit(lambda graph: ops.aggregate(graph, graph.nodes)).lower
    assert "@zoo_sum" in lower(awkward_graph()).as_text()
    with ops.use_kernels(False):
        assert "@zoo_" not in lower(awkward_graph()).as_text()


def test_no_array_of_edges_times_width():
    def largest_array():
        text = jax.jit(gradient_of_all_ops).lower(*hub_graph()).as_text()
        return max(np.prod([*map(int, s.split("x"))]) for s in re.findall(r"<([\dx]+)xf32>", text))

    assert largest_array() <= 30_000 * 2  # edges × heads
    with ops.use_kernels(False):
        assert largest_array() == 30_000 * 64


def test_threaded_kernels_match_the_plain_form(x64):
    graph, x = hub_graph()
    threaded = jax.jit(gradient_of_all_ops)(graph, x.astype(float))
    with ops.use_kernels(False):
        assert_close(threaded, jax.jit(gradient_of_all_ops)(graph, x.astype(float)))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to pin a process")
def test_a_second_process_on_one_core_gives_the_same_bits(tmp_path):
    """It also loads the kernels that this process has just cached."""
    graph, x = hub_graph()
    expected = ops.attend(graph, x[..., 0], x[..., 1], ops.aggregate(graph, x))
    script = f"""
import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy; from tests.ops.test_kernels import hub_graph, ops
graph, x = hub_graph()
out = ops.attend(graph, x[..., 0], x[..., 1], ops.aggregate(graph, x))
numpy.save({str(tmp_path / "out")!r}, out)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)


def test_a_corrupt_index_stays_inside_the_arrays():
    """Unchecked, these would read and write gigabytes away, and end the process."""
    graph, x = hub_graph()
    run, random = jax.jit(gradient_of_all_ops), np.random.default_rng(0)
    sound = ops.adjacency_of(graph)
    expected = run(sound, x)

    def corrupt(index):
        wild = random.integers(-(2**31), 2**31, index.shape, np.int32)
        return np.where(random.random(index.shape) < 0.02, wild, index)

    for _ in range(3):
        jax.block_until_ready(run(jax.tree.map(corrupt, sound), x))
    assert_close(run(sound, x), expected, 0)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -80), (np.float64, -700)])
def test_the_kernels_exp_is_exact_to_rounding(dtype, lowest, x64):
    gaps = np.linspace(lowest, 0, 5000).astype(dtype)
    graph = make_graph(np.zeros(10_000), np.repeat(np.arange(5000), 2), np.zeros((5000, 1)))
    weights = ops.edge_softmax(graph, np.stack([gaps, 0 * gaps], 1).ravel())[::2]
    exact = np.exp(gaps.astype(np.longdouble))
    assert np.abs(np.asarray(weights) / (exact / (1 + exact)) - 1).max() < 4 * np.finfo(dtype).eps


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_offsets_are_those_of_jaxlibs_header():
    offsets = {
        "CallFrame, extension_start": abi.EXTENSION,
        "CallFrame, api": abi.FRAME_API,
        "CallFrame, ctx": abi.FRAME_CONTEXT,
        "CallFrame, args.args": abi.FRAME_OPERANDS,
        "CallFrame, rets.rets": abi.FRAME_RESULTS,
        "CallFrame, attrs.attrs": abi.FRAME_ATTRIBUTES,
        "Buffer, data": abi.BUFFER_DATA,
        "Buffer, dims": abi.BUFFER_SHAPE,
        "Scalar, value": abi.SCALAR_VALUE,
        "Metadata_Extension, extension_base.type": abi.EXTENSION_TYPE,
        "Metadata_Extension, metadata": abi.EXTENSION_METADATA,
        "Metadata, api_version.major_version": abi.METADATA_VERSION,
        "Api, XLA_FFI_Error_Destroy": abi.API_DESTROY_ERROR,
        "Api, XLA_FFI_ThreadPool_Schedule": abi.API_SCHEDULE,
        "Api, XLA_FFI_ThreadPool_NumThreads": abi.API_COUNT_THREADS,
        "Error_Destroy_Args, error": 2,
        "ThreadPool_Schedule_Args, data": 4,
        "ThreadPool_NumThreads_Args, num_threads": 3,
    }
    claims = [f"offsetof(struct XLA_FFI_{field}) == {8 * word}" for field, word in offsets.items()]
    claims.append(f"XLA_FFI_Extension_Metadata == {abi.METADATA_QUERY}")
    source = '#include "xla/ffi/api/c_api.h"\n'
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-xc", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sorted_sum_for_gpus_matches_the_plain_form(weighted, monkeypatch, x64):
    monkeypatch.setattr(edge_forms, "_MIN_SORTED_SIZE", 0)
    graph, x = hub_graph()
    graph.senders[-3:], graph.receivers[-6:-3] = len(x), len(x)  # as a padded batch has them
    weights = [np.random.default_rng(0).normal(size=(30_000, 2))] * weighted
    operands = (ops.adjacency_of(graph), jnp.asarray(x, float), *map(jnp.asarray, weights))
    on_gpu = edge_forms.sum_messages_on_gpu
    assert "indices_are_sorted = true" in jax.jit(on_gpu).lower(*operands).as_text()
    assert_close(on_gpu(*operands), edge_forms.sum_messages(*operands))
