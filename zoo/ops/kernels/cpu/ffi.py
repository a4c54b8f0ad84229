"""Calls a Numba function from a jitted program, through `jax.ffi`."""

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.core import cgutils, compiler
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from zoo.numba_cache import compile_cfunc
from zoo.ops.kernels.cpu import abi, pages, threads

# Elements to a chunk: enough to repay waking a thread, few enough to even out the load.
_GRAIN = 100_000
_MOST_CHUNKS = 512

# Numba's cache notices a change in one file only; ours is keyed on all of them.
_SOURCE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))

_HANDLER = """
declare i64 @zoo_launch(i64, ptr)
declare i64 @KERNEL(i64, i64, i64)
define i64 @handle(i64 %frame) {
  %error = call i64 @zoo_launch(i64 %frame, ptr @KERNEL)
  ret i64 %error
}
"""

_bodies: dict[str, tuple[Callable, tuple[Any, ...], tuple[Any, ...]]] = {}
_compiled: dict[str, Any] = {}
_lock = threading.Lock()


def chunks_for(work: int) -> int:
    """Into how many chunks to cut a job that touches so many elements."""
    return min(max(work // _GRAIN, 1), _MOST_CHUNKS)


def call(
    make_body: Callable[..., Callable],
    constants: tuple[int | float, ...],
    operands: Sequence[jax.Array | None],
    results: Sequence[jax.ShapeDtypeStruct | jax.Array],
    chunks: int,
) -> Sequence[jax.Array]:
    """Run `make_body(*constants)(chunk, chunks, *operands, *results)` for every chunk.

    The body is compiled once for its constants and dtypes, and kept on disk. It must write every
    element of its results.
    """
    with _lock:
        name = _register(make_body, constants, _array_types(operands), _array_types(results))
    shapes = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    present = (operand for operand in operands if operand is not None)
    return jax.ffi.ffi_call(name, shapes)(*present, chunks=np.int64(chunks))


def _array_types(arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        types.none if a is None else types.Array(numba.from_dtype(a.dtype), a.ndim, "C")
        for a in arrays
    )


@functools.cache
def _register(
    make_body: Callable[..., Callable],
    constants: tuple[int | float, ...],
    operands: tuple[Any, ...],
    results: tuple[Any, ...],
) -> str:
    if not _compiled:
        _compile(threads.work, "zoo_work", 1)
        _compile(threads.launch, "zoo_launch", 2)
    variant = hashlib.sha256(repr((constants, operands, results)).encode()).hexdigest()[:12]
    name = f"zoo{make_body.__name__}_{variant}"
    _bodies[name] = (make_body(*constants), operands, results)

    def run_chunk(frame: int, chunk: int, chunks: int) -> int:
        _run_body(name, frame, chunk, chunks)
        return 0

    _compile(run_chunk, name, 3)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(_handler(name)), platform="cpu")
    return name


def _handler(name: str) -> Any:
    """The function that XLA calls. As IR, it spares each kernel a run of Numba's compiler."""
    module = llvmlite.binding.parse_assembly(_HANDLER.replace("KERNEL", name))
    machine = llvmlite.binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    _compiled[f"{name}_handler"] = engine = llvmlite.binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None)(engine.get_function_address("handle"))


def _compile(function: Callable, name: str, words: int) -> Any:
    # The qualified name picks the cache file, so processes that compile at once share none.
    function.__qualname__ = f"{name}_{hashlib.sha256(_SOURCE).hexdigest()[:8]}"
    signature = types.int64(*[types.int64] * words)
    _compiled[name] = compile_cfunc(function, signature, error_model="numpy")
    llvmlite.binding.add_symbol(name, _compiled[name].address)
    return _compiled[name]


@intrinsic(prefer_literal=True)
def _run_body(_: Any, name: Any, frame: Any, chunk: Any, chunks: Any) -> Any:
    """Call the named body on the buffers of an XLA call frame, seen as arrays."""
    body, operands, results = _bodies[name.literal_value]
    body.__qualname__ = f"{name.literal_value}_body"  # variants must not share a linker symbol

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        values = list(args[2:])
        for kinds, offset in ((operands, abi.FRAME_OPERANDS), (results, abi.FRAME_RESULTS)):
            buffers = (abi.read(builder, args[1], offset, i) for i in range(len(kinds)))
            values += [
                context.get_dummy_value()
                if kind is types.none
                else _view(context, builder, kind, next(buffers))
                for kind in kinds
            ]
        with builder.if_then(cgutils.is_null(builder, args[2])):  # the first chunk
            for kind, value in zip(results, values[-len(results) :], strict=True):
                array = context.make_array(kind)(context, builder, value)
                start = builder.ptrtoint(array.data, array.nitems.type)
                pages.advise(builder, start, builder.mul(array.nitems, array.itemsize))
        flags = compiler.Flags()
        flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = True
        flags.nrt, flags.error_model = False, "numpy"
        signature = types.void(chunk, chunks, *operands, *results)
        # In the caller's library: in one of its own it would be optimised and assembled twice.
        where = (context.typing_context, context, context.active_code_library)
        compiled = compiler.compile_internal(*where, body, signature.args, types.void, flags, {})
        context.call_internal(builder, compiled.fndesc, signature, values)

    return types.void(name, frame, chunk, chunks), generate


def _view(context: Any, builder: Any, kind: Any, buffer: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    shape = [abi.read(builder, buffer, abi.BUFFER_SHAPE, axis) for axis in range(kind.ndim)]
    strides = [
        context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    ]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(abi.read(builder, buffer, abi.BUFFER_DATA), array.data.type)
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
