"""Launches a Triton kernel from a jitted program, through XLA's custom call for PTX."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.compilation import THREADS_PER_WARP, Variant, compile_variant
from zoo.ops.sharding import build_result_types
from zoo.ops.tracing import move_mapped_axes

_MAX_GRID = (2**31 - 1, 2**16 - 1)


@dataclasses.dataclass(frozen=True)
class Launch:
    """The static parameters of one launch."""

    name: str
    function: Any
    spec: Any
    grid: tuple[int, int]
    sizes: tuple[int, ...]
    group_sizes: tuple[int, ...]  # of the inputs
    outputs: tuple[jax.ShapeDtypeStruct, ...]
    member_counts: tuple[int, ...] = ()  # per enclosing `vmap`, innermost first
    mapped: tuple[tuple[bool, ...], ...] = ()  # per `vmap`: which inputs it maps

    @property
    def full_grid(self) -> tuple[int, int]:
        return self.grid[0] * math.prod(self.member_counts), self.grid[1]

    @property
    def result_types(self) -> list[jax.ShapeDtypeStruct]:
        leading = self.member_counts[::-1]
        return [jax.ShapeDtypeStruct(leading + out.shape, out.dtype) for out in self.outputs]

    def group(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], ...]:
        """Group a value per input and output as the kernel's pointers are grouped."""
        remaining = iter(values)
        sizes = (*self.group_sizes, len(self.outputs))
        return tuple(tuple(itertools.islice(remaining, size)) for size in sizes)

    def get_variant(self, inputs: Sequence[Any]) -> Variant:
        arrays = [*inputs, *self.result_types]
        depths = [0] * len(arrays)  # how many of the outer `vmap`s map each array
        strides = []
        for level in reversed(self.mapped):
            is_mapped = [*level, *[True] * len(self.outputs)]
            depths = [depth + flag for depth, flag in zip(depths, is_mapped, strict=True)]
            entries = zip(arrays, depths, is_mapped, strict=True)
            strides.append(self.group([math.prod(x.shape[d:]) * flag for x, d, flag in entries]))
        return Variant(
            self.function,
            self.spec,
            self.group([array.dtype.name for array in arrays]),
            self.member_counts,
            tuple(reversed(strides)),
            self.grid[0] if self.mapped else 0,
        )


def launch_kernel(
    name: str,
    function: Any,
    spec: Any,
    grid: tuple[int, int],
    sizes: Sequence[int],
    inputs: Sequence[Sequence[jax.Array]],
    outputs: Sequence[jax.ShapeDtypeStruct],
) -> list[jax.Array]:
    """Run `function(program, tile_index, sizes, (*inputs, outputs), spec)` over a grid.

    Under `jax.vmap` this is still one launch, and unmapped inputs are not copied.

    Args:
        name: The name that profilers show.
        function: A `triton.jit` function.
        spec: A frozen dataclass of its compile-time constants, with `warp_count`.
        grid: The numbers of programs and of tiles.
        sizes: Integers that it reads at run time, so that other graphs need no new compilation.
        inputs: Groups of arrays, which it receives as tuples of pointers.
        outputs: The types of its results, which start uninitialised.

    Returns:
        The results.
    """
    group_sizes = tuple(map(len, inputs))
    launch = Launch(f"zoo_{name}", function, spec, grid, tuple(sizes), group_sizes, tuple(outputs))
    return launch_p.bind(*itertools.chain(*inputs), launch=launch)


def _infer_types(*inputs: Any, launch: Launch) -> list[Any]:
    """Compiles too: an error while tracing lets the op fall back before any HLO is emitted."""
    if any(size > limit for size, limit in zip(launch.full_grid, _MAX_GRID, strict=True)):
        raise KernelNotApplicable
    compile_variant(launch.get_variant(inputs), launch.name)
    return build_result_types(launch.result_types, inputs, launch.mapped)


def _batch(inputs: Any, axes: Any, *, launch: Launch) -> Any:
    inputs, is_mapped = move_mapped_axes(inputs, axes)
    member_counts = (*launch.member_counts, len(inputs[is_mapped.index(True)]))
    mapped = (*launch.mapped, is_mapped)
    launch = dataclasses.replace(launch, member_counts=member_counts, mapped=mapped)
    return launch_p.bind(*inputs, launch=launch), [0] * len(launch.outputs)


def _call_ptx(*inputs: jax.Array, launch: Launch) -> list[jax.Array]:
    compiled = compile_variant(launch.get_variant(inputs), launch.name)
    dimensions = {
        "grid_x": launch.full_grid[0],
        "grid_y": launch.full_grid[1],
        "grid_z": 1,
        "block_x": THREADS_PER_WARP * launch.spec.warp_count,
        "block_y": 1,
        "block_z": 1,
        "shared_mem_bytes": compiled.shared_bytes,
    }
    strings = {"name": compiled.name, "kernel_type": "ptx", "kernel_data": compiled.ptx}
    ir: Any = mlir.ir
    int32 = ir.IntegerType.get_signless(32)
    attributes = {key: ir.IntegerAttr.get(int32, size) for key, size in dimensions.items()}
    attributes |= {key: ir.StringAttr.get(value) for key, value in strings.items()}
    scratch = [jax.ShapeDtypeStruct((1,), np.int32)] * compiled.scratch_count
    call = jax.ffi.ffi_call(
        "__gpu$xla.gpu.ptx",
        [*launch.result_types, *scratch],
        custom_call_api_version=2,
        legacy_backend_config=str(ir.DictAttr.get(attributes)),
    )
    # Without the -1, XLA could rewrite this constant as a broadcast, which costs a launch.
    sizes = np.array([*launch.sizes, -1], np.int32)
    return list(call(sizes, *inputs)[: len(launch.outputs)])


launch_p = Primitive("zoo_launch")
launch_p.multiple_results = True
launch_p.def_abstract_eval(_infer_types)
batching.primitive_batchers[launch_p] = _batch
mlir.register_lowering(launch_p, mlir.lower_fun(_call_ptx), "cuda")
