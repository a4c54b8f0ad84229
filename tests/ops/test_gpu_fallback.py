"""The self-test's verdicts, and the fallback on XLA's forms. None of this needs a GPU."""

import importlib.util
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.graphs import assert_close, awkward_graph
from tests.support.gpu import list_kernel_names, needs_triton
from zoo import ops
from zoo.ops import attention, gpu_dispatch, gpu_environment, self_test
from zoo.ops.gpu_dispatch import FallbackWarning
from zoo.ops.self_test import MODULES, KernelReport

H100 = types.SimpleNamespace(compute_capability="9.0")
# A child that measures nothing. `behaviours` maps a module, or "start", to the code to run there.
FAKE_CHILD = """
import json, os, sys, time
behaviours = {behaviours!r}
print("start", file=open({log!r}, "a"))
exec(behaviours.get("start", ""))
print("a library's own output")
print({prefix!r} + '"ready"', flush=True)
for name in sys.argv[2:]:
    row = [1e-7, 1.0, 1.0]
    exec(behaviours.get(name, ""))
    print({prefix!r} + json.dumps(row), flush=True)
"""


@pytest.fixture(autouse=True)
def _isolate_state(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ZOO_KERNELS", raising=False)
    gpu_dispatch._get_verified_modules.cache_clear()
    gpu_dispatch._warn_of_fallback.cache_clear()
    yield
    gpu_dispatch._get_verified_modules.cache_clear()


@pytest.fixture
def use_fake_child(tmp_path, monkeypatch):
    """Returns a function that counts the children started so far."""
    log = tmp_path / "log"

    def install(**behaviours):
        script = FAKE_CHILD.format(
            behaviours=behaviours, log=str(log), prefix=self_test.MESSAGE_PREFIX
        )
        monkeypatch.setattr(self_test, "CHILD_COMMAND", (sys.executable, "-c", script))
        return lambda: len(log.read_text().split())

    return install


def get_failures():
    return {name: r.failure for name, r in self_test.get_reports("cpu").items() if r.failure}


def list_cuda_kernels(function, *arguments):
    jax.clear_caches()  # JAX keeps each lowering, although these tests change what it selects
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    return list_kernel_names(lowered.as_text())


def sum_and_attend(graph):
    x = graph.nodes[:, None]
    return ops.aggregate(graph, x) + ops.attend(graph, x[..., 0], x[..., 1], x)


def pretend_verdict(monkeypatch, **failures):
    reports = {name: KernelReport(failure=failures.get(name)) for name in MODULES}
    monkeypatch.setattr(gpu_environment, "get_cuda_device", lambda: H100)
    monkeypatch.setattr(self_test, "get_reports", lambda _: reports)


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("row[0] = 0.01", "relative error in the self-test is 0.01"),
        ("row[0] = float('nan')", "relative error in the self-test is nan"),
        ("row[1] = 2.5", "took 2.5 ms, and 1 ms without"),
        ("sys.exit('CUDA_ERROR_ILLEGAL_ADDRESS')", "status 1 (CUDA_ERROR_ILLEGAL_ADDRESS)"),
        ("os.kill(os.getpid(), 9)", "status -9"),
    ],
)
def test_bad_module_is_disabled_alone_and_the_verdict_is_cached(use_fake_child, behaviour, reason):
    count_children = use_fake_child(maxima=behaviour)
    failures = get_failures()
    assert list(failures) == ["maxima"]
    assert reason in failures["maxima"]
    child_count = count_children()
    assert get_failures() == failures
    assert count_children() == child_count


@pytest.mark.parametrize(
    ("behaviours", "failed_count"),
    [
        ({"start": "sys.exit('device busy')"}, len(MODULES)),
        ({MODULES[1]: "sys.exit('RESOURCE_EXHAUSTED: out of memory')"}, len(MODULES) - 1),
        ({MODULES[2]: "time.sleep(600)"}, len(MODULES) - 2),
    ],
)
def test_failure_of_the_machine_is_not_cached(
    use_fake_child, monkeypatch, behaviours, failed_count
):
    with monkeypatch.context() as patch:
        patch.setattr(self_test, "TIMEOUT_SECONDS", 4)
        use_fake_child(**behaviours)
        assert len(get_failures()) == failed_count
    use_fake_child()
    assert get_failures() == {}


def test_new_library_version_or_corrupt_cache_repeats_the_self_test(use_fake_child, monkeypatch):
    count_children = use_fake_child()
    get_failures()
    monkeypatch.setattr(jax, "__version__", "99")
    get_failures()
    self_test._get_cache_path("cpu").write_text('{"sums": {')
    assert get_failures() == {}
    assert count_children() == 3


@pytest.mark.slow
def test_real_child_detects_a_wrong_kernel(monkeypatch):
    script = """
import sys
from zoo.ops.kernels import cpu
from zoo.ops.self_test import __main__ as child
correct = cpu.softmax
cpu.softmax = lambda *arguments: (correct(*arguments)[0] * 1.001,)
child.main(*sys.argv[1:])
"""
    monkeypatch.setattr(self_test, "CHILD_COMMAND", (sys.executable, "-c", script))
    monkeypatch.setattr(self_test, "MODULES", ("sums", "softmax"))
    reports = self_test.run_self_test("cpu")
    assert reports["sums"].relative_error < 1e-5
    assert "relative error in the self-test is 0.001" in reports["softmax"].failure


def test_missing_triton_falls_back_and_names_the_extra(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(gpu_environment, "get_cuda_device", lambda: H100)
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "triton" else find_spec(n)
    )
    with pytest.warns(FallbackWarning, match='the "cuda" and "cuda12" extras'):
        assert list_cuda_kernels(sum_and_attend, awkward_graph()) == set()


@needs_triton
@pytest.mark.slow
def test_program_omits_only_the_failed_module_and_warns(monkeypatch):
    pretend_verdict(monkeypatch, attention="it is wrong")
    with pytest.warns(FallbackWarning, match="for attention: it is wrong"):
        assert list_cuda_kernels(sum_and_attend, awkward_graph()) == {"sort", "sum", "softmax"}


@needs_triton
@pytest.mark.slow
def test_zoo_kernels_1_skips_the_self_test_and_exports_have_no_kernels(monkeypatch):
    pretend_verdict(monkeypatch, **dict.fromkeys(MODULES, "not asked"))
    monkeypatch.setenv("ZOO_KERNELS", "1")
    assert list_cuda_kernels(sum_and_attend, awkward_graph()) == {"sort", "sum", "attend"}
    exported = jax.export.export(jax.jit(sum_and_attend), platforms=["cuda"])(awkward_graph())
    assert "custom_call" not in exported.mlir_module()
    with ops.use_kernels(False):
        assert list_cuda_kernels(sum_and_attend, awkward_graph()) == set()


@needs_triton
@pytest.mark.slow
def test_compilation_error_falls_back_and_warns(monkeypatch):
    import triton

    def fail(*_):
        raise RuntimeError("PassManager::run failed")

    monkeypatch.setenv("ZOO_KERNELS", "1")
    monkeypatch.setattr(triton, "compile", fail)
    graph = awkward_graph(features=977)  # a width that no other test has compiled
    edges = ops.adjacency_of(graph)
    with pytest.warns(FallbackWarning, match="failed to compile.*PassManager::run failed"):
        assert list_cuda_kernels(ops.aggregate, edges, graph.nodes) == set()


def test_fallback_of_attention_returns_the_residuals_that_its_backward_kernel_reads():
    graph = awkward_graph(features=6)
    x = jnp.asarray(graph.nodes.reshape(-1, 2, 3))
    arguments = ((ops.adjacency_of(graph), None), x[..., 0], x[..., 1], x)
    from_kernel = attention._attend(*arguments, slope=0.2, gain=1.0)
    assert np.any(from_kernel[2])
    assert_close(attention._GPU_FORMS["on_gpu"](*arguments, slope=0.2, gain=1.0), from_kernel, 1e-6)
