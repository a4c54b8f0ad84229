"""A pytest plugin that runs the GPU kernels in Triton's interpreter, in programs for CPU.

Triton reads TRITON_INTERPRET when a kernel is defined, so this needs a process of its own.
"""

import os
import threading

os.environ |= {"TRITON_INTERPRET": "1", "ZOO_KERNELS": "1"}

import jax
import numpy as np
import triton
from jax.interpreters import mlir
from triton.runtime import interpreter

from tests.support.platforms import lower_cpu_programs_as
from zoo.ops.kernels.gpu import compilation, launch, tiles

_lock = threading.Lock()
_patched_modules = set()  # in the running launch
_allocations = []  # the address ranges of the running launch


class Pointer:
    def __init__(self, array):
        self.array = array
        self.dtype = array.dtype.name

    def data_ptr(self):
        return self.array.ctypes.data


def check_bounds(access):
    """Fail on an unmasked address outside every operand, which a GPU might not notice."""

    def checked(builder, pointers, *arguments):
        mask = arguments[0] if access.__name__ == "create_masked_load" else arguments[1]
        mask.data = mask.data.astype(bool)  # the interpreter broadcasts a scalar bool as an integer
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
        if addresses.size:
            low, high = addresses.min(), addresses.max()
            assert any(begin <= low and high < end for begin, end in _allocations), "out of bounds"
        return access(builder, pointers, *arguments)

    return checked


def call_nested(function, *arguments, **keywords):
    if function.fn.__module__ not in _patched_modules:
        _patched_modules.add(function.fn.__module__)
        interpreter._patch_lang(function.fn)
    return function.rewrite()(*arguments, **keywords)


def run_launch(parameters, variant, *inputs):
    poison = {"i": -(2**30)}  # outputs start uninitialised on a GPU
    outputs = [
        np.full(t.shape, poison.get(t.dtype.kind, np.nan), t.dtype) for t in parameters.result_types
    ]
    sizes = np.array(parameters.sizes, np.int32)
    arrays = [sizes, *(np.array(x, order="C") for x in inputs), *outputs]
    pointers = [Pointer(array) for array in arrays]
    with _lock, np.errstate(all="ignore"):
        _allocations[:] = [(x.ctypes.data, x.ctypes.data + x.nbytes) for x in arrays]
        _patched_modules.clear()
        kernel = compilation.run_variant[parameters.full_grid]
        kernel(pointers[0], parameters.group(pointers[1:]), variant)
    # As bytes, since the callback's thread may not have 64-bit types enabled.
    return [output.reshape(-1).view(np.uint8) for output in outputs]


def interpret_launch(*inputs, launch):
    variant = launch.get_variant(inputs)
    types = launch.result_types

    def run(*buffers):
        pairs = zip(map(np.asarray, buffers), shapes, strict=True)
        arrays = (buffer.view(dtype).reshape(shape) for buffer, (shape, dtype) in pairs)
        return run_launch(launch, variant, *arrays)

    shapes = [(x.shape, x.dtype) for x in inputs]
    byte_types = [jax.ShapeDtypeStruct((t.size * t.dtype.itemsize,), np.uint8) for t in types]
    results = jax.pure_callback(run, byte_types, *(x.reshape(-1).view(np.uint8) for x in inputs))
    return [x.view(t.dtype).reshape(t.shape) for x, t in zip(results, types, strict=True)]


# The interpreter copies PyTorch tensors to the host and back; these arrays are there already.
interpreter.GridExecutor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
interpreter.GridExecutor._restore_args_dev = lambda *_: None
# It also patches `triton.language` again on each nested call, which is most of its time.
interpreter.InterpretedFunction.__call__ = call_nested
for name in ("create_masked_load", "create_masked_store"):
    access = getattr(interpreter.InterpreterBuilder, name)
    setattr(interpreter.InterpreterBuilder, name, check_bounds(access))

# It cannot run inline PTX.
tiles.load_per_lane.rewrite = lambda: lambda *arguments: triton.language.load(*arguments)
launch.compile_variant = lambda *_: None
mlir.register_lowering(launch.launch_p, mlir.lower_fun(interpret_launch), "cpu")
lower_cpu_programs_as("cuda")
