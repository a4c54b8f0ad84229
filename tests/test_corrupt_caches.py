"""A corrupt cache file is rebuilt: the result is right, and the next call is a cache hit."""

import os
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numba
import pytest
from jax.experimental.compilation_cache import compilation_cache

import zoo
from tests.support.gpu import needs_triton
from zoo import numba_cache, ops, own
from zoo.data import typed_store
from zoo.data.catalogue import SOURCES


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "bit flip": flip_middle_byte,
}


def corrupt_files(directory, pattern, corruption):
    paths = list(directory.rglob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))


def increment(x):
    return x + 1


def call_njit():
    dispatcher = numba_cache.compile_njit(increment)
    return dispatcher(1), sum(dispatcher.stats.cache_hits.values())


def call_cfunc():
    callback = numba_cache.compile_cfunc(increment, numba.int64(numba.int64))
    return callback.ctypes(1), callback.cache_hits


@pytest.mark.parametrize("call", [call_njit, call_cfunc])
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_numba_cache_is_rebuilt(tmp_path, monkeypatch, call, pattern):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert call() == (2, 0)
    for corruption in CORRUPTIONS:
        corrupt_files(tmp_path, pattern, corruption)
        assert [call(), call()] == [(2, 0), (2, 1)]


@pytest.mark.exhaustive
def test_kernel_runs_with_corrupt_numba_files(tmp_path):
    script = """
import numpy as np
from zoo import ops
assert ops.aggregate(ops.Adjacency.build([0], [1], 2, 2), np.ones((2, 3), "f4")).sum() == 3
"""

    def run_script():
        command = [sys.executable, "-c", script]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=environment).returncode

    assert run_script() == 0
    for pattern in ("*.nbi", "*.nbc"):
        corrupt_files(tmp_path, pattern, "truncated")
        assert run_script() == 0


@pytest.fixture
def jax_cache_directory(tmp_path):
    previous = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    compilation_cache.reset_cache()
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", previous)
    compilation_cache.reset_cache()


def test_jax_compilation_cache_is_rebuilt(jax_cache_directory):
    def compile_and_call():
        with warnings.catch_warnings(action="error"):
            assert jax.jit(lambda x: 3 * x + 4)(1.0) == 7
        return {path: path.read_bytes() for path in jax_cache_directory.glob("jit__lambda*")}

    compile_and_call()
    for corruption in CORRUPTIONS:
        corrupt_files(jax_cache_directory, "jit__lambda*", corruption)
        (path,) = jax_cache_directory.glob("jit__lambda*")
        corrupt_content = path.read_bytes()
        rebuilt = compile_and_call()
        assert rebuilt[path] != corrupt_content
        assert compile_and_call() == rebuilt


def test_typed_graph_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    dataset = zoo.load_dataset("imdb")
    parse_calls = []

    def load_digest():
        return typed_store.cached(SOURCES["imdb"], lambda: parse_calls.append(1) or dataset).digest

    expected = load_digest()
    corrupt_files(tmp_path, "*.npz", "bit flip")
    assert [load_digest(), load_digest()] == [expected] * 2
    assert len(parse_calls) == 2


def test_custom_model_digest_does_not_depend_on_its_cache_file_contents(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    source_path = tmp_path / "custom.py"
    source_path.write_text("from zoo.linen import GCNConv\n")
    name = own.model_name(f"{source_path}:GCNConv")
    (digest_path,) = (tmp_path / "cache" / "named-code").iterdir()
    digest_path.write_bytes(b"\xff\x00")
    assert own.permitted(name, own.config_type(name).code, None) == name


@needs_triton
@pytest.mark.slow
@pytest.mark.filterwarnings("error::zoo.ops.gpu_dispatch.FallbackWarning")
def test_triton_cache_is_rebuilt(tmp_path, monkeypatch):
    from tests.ops.test_gpu_compilation import lower_for_cuda
    from zoo.ops.kernels.gpu.compilation import compile_variant

    def lower():
        compile_variant.cache_clear()
        return lower_for_cuda(ops.aggregate, 30_000, (1001, 13), jnp.float32)

    monkeypatch.setenv("ZOO_KERNELS", "1")
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    expected = lower()
    for pattern, corruption in (("*.ptx", "truncated"), ("*.json", "empty")):
        corrupt_files(tmp_path, pattern, corruption)
        assert lower() == expected
    (ptx_path,) = tmp_path.rglob("*.ptx")
    modification_time = ptx_path.stat().st_mtime_ns
    lower()
    assert ptx_path.stat().st_mtime_ns == modification_time
