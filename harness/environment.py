"""What a result was measured on."""

import functools
import hashlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import jax

import zoo
from harness.compilation_cache import enable_corrupt_entry_eviction
from zoo.cache import cache_folder

_LIBRARIES = ("jax", "jaxlib", "flax", "equinox", "optax", "numba", "numpy", "orbax-checkpoint")
_QUICK_COMPILER = " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
_PACKAGES = (Path(zoo.__file__).parent, Path(__file__).parent)


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache, for every program, unless the user has placed it already."""
    enable_corrupt_entry_eviction()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def compile_hastily() -> None:
    """For tiny programs that run once. Call it before JAX computes anything."""
    jax.config.update("jax_disable_most_optimizations", True)
    if jax.__version_info__ < (0, 11):  # later releases have dropped the older, quicker emitters
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + _QUICK_COMPILER


@functools.cache
def describe() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    versions = {"python": platform.python_version(), **versions}
    return {"device": device(), "versions": versions, "commit": _commit()}


def device() -> str:
    """With how many there are, if there are several."""
    count, processes = jax.device_count(), jax.process_count()
    more = f", {count} devices" * (count > 1) + f" in {processes} processes" * (processes > 1)
    return _one_device() + more


def _one_device() -> str:
    first = jax.local_devices()[0]
    if first.platform != "cpu":
        return f"{first.platform}: {first.device_kind}"
    if platform.system() != "Linux":
        return f"cpu: {platform.machine()}, {os.cpu_count()} cores"
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"cpu: {named[1] if named else platform.machine()}, {cores} core{'s' * (cores > 1)}"


@functools.cache
def code_digest() -> str:
    """Changes with any Python file that can change a result."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        for path in sorted(package.rglob("*.py")):
            if path.relative_to(package).parts[0] not in ("cli", "peers", "report"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _commit() -> str:
    """The checkout's commit; for an installed copy, the one that pip recorded, or the version."""
    root = _PACKAGES[0].parent
    if (root / ".git").exists():
        commit = _git(root, "rev-parse", "--short=10", "HEAD") or "unknown"
        return commit + ("-dirty" if _git(root, "status", "--porcelain", "zoo", "harness") else "")
    try:
        installed = importlib.metadata.distribution("gnn-zoo")
    except importlib.metadata.PackageNotFoundError:  # a copy of the source, without .git
        return "unknown"
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "")[:10] or f"v{installed.version}"


def _git(root: Path, *arguments: str) -> str:
    try:
        run = subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True)
    except FileNotFoundError:
        return ""
    return run.stdout.strip() if run.returncode == 0 else ""
