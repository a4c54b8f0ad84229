"""Compiles a Triton kernel to PTX. This needs no GPU, and the result is cached on disk."""

import dataclasses
import functools
import hashlib
import re
import threading
from pathlib import Path
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import FileCacheManager

from zoo.cache import cache_folder
from zoo.ops.gpu_environment import get_compute_capability, get_source_digest
from zoo.ops.kernels.errors import KernelCompilationError

THREADS_PER_WARP = 32

# The driver compiles PTX for any later GPU, and these kernels need nothing beyond Ampere.
_MAX_COMPUTE_CAPABILITY = 80
_PTX_VERSION = 80  # that of CUDA 12.0, the oldest driver that JAX supports
_POINTER_TYPES = {
    "float64": "*fp64",
    "float32": "*fp32",
    "bfloat16": "*bf16",
    "float16": "*fp16",
    "int32": "*i32",
    "int8": "*i8",
}
_lock = threading.Lock()  # Triton's cache directory is a global setting


@dataclasses.dataclass(frozen=True)
class Variant:
    """Everything that selects a compiled kernel. Numbers of nodes and edges are not among it."""

    function: Any  # called as function(program, tile_index, sizes, pointers, spec)
    spec: Any  # a frozen dataclass of compile-time constants, with `warp_count`
    dtypes: tuple[tuple[str, ...], ...]  # of each group of pointers
    member_counts: tuple[int, ...] = ()  # per enclosing `vmap`, innermost first
    member_strides: tuple[Any, ...] = ()  # [vmap][group][pointer], in elements; 0 if shared
    program_count: int = 0  # per member; only under `vmap`

    @property
    def cache_key(self) -> str:
        """Triton's own key misses the functions that are reached through `spec`."""
        return f"{get_source_digest()} {self!r}"


class CompiledKernel(NamedTuple):
    name: str
    ptx: str
    shared_bytes: int
    scratch_count: int  # of the pointers that Triton appends to the parameters


class _VerifiedCacheManager(FileCacheManager):
    """Makes a corrupt entry a cache miss. Triton itself would return truncated PTX."""

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            group = super().get_group(filename)
            expected = Path(self.cache_dir, f"{filename}.sha256").read_text("ascii")
            return group if _hash_group(group) == expected else None
        except (OSError, ValueError, AttributeError, TypeError):
            return None

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        self.put(_hash_group(group), f"{filename}.sha256", binary=False)
        return super().put_group(filename, group)


def _hash_group(group: dict[str, str]) -> str:
    contents = (name.encode() + Path(path).read_bytes() for name, path in sorted(group.items()))
    return hashlib.sha256(b"".join(contents)).hexdigest()


@triton.jit
def run_variant(sizes: tl.tensor, pointers: tl.tuple, variant: tl.constexpr) -> None:
    """The entry point of every kernel. Under `vmap`, it points each program at its member."""
    program = tl.program_id(0)
    if len(variant.member_counts) > 0:
        remainder = program // variant.program_count
        program = program % variant.program_count
        for level in tl.static_range(len(variant.member_counts)):
            member = (remainder % variant.member_counts[level]).to(tl.int64)
            remainder = remainder // variant.member_counts[level]
            groups = []
            for group in tl.static_range(len(pointers)):
                shifted = []
                for index in tl.static_range(len(pointers[group])):
                    offset = member * variant.member_strides[level][group][index]
                    shifted += [pointers[group][index] + offset]
                groups += [shifted]
            pointers = groups
    spec: tl.constexpr = variant.spec
    variant.function(program, tl.program_id(1), sizes, pointers, spec)


@functools.cache
def compile_variant(variant: Variant, name: str) -> CompiledKernel:
    """Compile a kernel, or load it from the cache.

    Args:
        variant: The kernel and its constants.
        name: The prefix of the name that profilers show for it.

    Returns:
        The PTX and what its launch needs.

    Raises:
        KernelCompilationError: If Triton fails, for any reason.
    """
    paths = [(1, g, i) for g, group in enumerate(variant.dtypes) for i in range(len(group))]
    alignments = {path: [["tt.divisibility", 16]] for path in paths}
    capability = min(get_compute_capability() or _MAX_COMPUTE_CAPABILITY, _MAX_COMPUTE_CAPABILITY)
    target = GPUTarget("cuda", capability, THREADS_PER_WARP)
    options = {
        "num_warps": variant.spec.warp_count,
        "num_stages": 2,
        "ptx_version": _PTX_VERSION,
        "enable_fp_fusion": True,
    }
    try:
        types = tuple(tuple(_POINTER_TYPES[dtype] for dtype in group) for group in variant.dtypes)
        signature = {"sizes": "*i32", "pointers": types, "variant": "constexpr"}
        source = triton.compiler.ASTSource(run_variant, signature, {"variant": variant}, alignments)
        with _lock, triton.knobs.cache.scope(), triton.knobs.compilation.scope():
            triton.knobs.cache.dir = str(cache_folder("triton"))
            triton.knobs.cache.manager_class = _VerifiedCacheManager
            triton.knobs.compilation.disable_line_info = True
            compiled = triton.compile(source, target, options)
    except Exception as error:
        raise KernelCompilationError(_describe_root_cause(error)) from error
    name = f"{name}_{compiled.hash[:8]}"  # so that no cache by name can confuse two variants
    ptx = compiled.asm["ptx"].replace(compiled.metadata.name, name)
    parameter_count = len(set(re.findall(rf"{name}_param_\d+", ptx)))
    return CompiledKernel(name, ptx, compiled.metadata.shared, parameter_count - len(paths) - 1)


def _describe_root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    last_line = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last_line}"
