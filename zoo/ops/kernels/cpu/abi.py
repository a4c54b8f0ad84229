"""XLA's C interface (`xla/ffi/api/c_api.h`) as Numba sees it: structs of 64-bit words.

A test compiles that header, as jaxlib ships it, and checks every offset here.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Offsets, in words.
EXTENSION = 1
FRAME_API, FRAME_CONTEXT, FRAME_OPERANDS, FRAME_RESULTS, FRAME_ATTRIBUTES = 2, 3, 9, 14, 20
BUFFER_DATA, BUFFER_SHAPE = 3, 5
SCALAR_VALUE = 1
EXTENSION_TYPE, EXTENSION_METADATA = 1, 3
METADATA_VERSION = 3
API_DESTROY_ERROR, API_SCHEDULE, API_COUNT_THREADS = 8, 17, 18

METADATA_QUERY = 1
VERSION = 3 << 32  # 0.3, as two little-endian 32-bit numbers

_WORD = ir.IntType(64)


def read(builder: Any, address: Any, *path: int) -> Any:
    """Follow pointers: the word at offset path[0] of `address`, then path[1] of that, and on."""
    for offset in path:
        address = builder.load(_word_at(builder, address, _WORD(offset)), typ=_WORD)
    return address


def _word_at(builder: Any, address: Any, offset: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [offset])


@intrinsic
def peek(_: Any, address: Any, offset: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.load_atomic(_word_at(builder, *args), "acquire", 8, typ=_WORD)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def poke(_: Any, address: Any, offset: Any, value: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        builder.store(args[2], _word_at(builder, *args[:2]))

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def fetch_add(_: Any, address: Any, offset: Any, amount: Any) -> Any:
    """Add to a word atomically, and return what it held before."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _word_at(builder, *args[:2]), args[2], "acq_rel")

    return types.int64(types.int64, types.int64, types.int64), generate


@intrinsic
def invoke(_: Any, function: Any, words: Any) -> Any:
    """Call the C function at an address with a tuple of words."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD] * len(words))
        pointer = builder.inttoptr(args[0], kind.as_pointer())
        return builder.call(pointer, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(words))), generate


@intrinsic
def struct(_: Any, fields: Any) -> Any:
    """The address of an argument struct on the stack: its size, no extension, then `fields`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        words = [_WORD(8 * (len(fields) + 2)), _WORD(0), *cgutils.unpack_tuple(builder, args[0])]
        packed = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words))
        return builder.ptrtoint(packed, _WORD)

    return types.int64(types.UniTuple(types.int64, len(fields))), generate


@intrinsic(prefer_literal=True)
def symbol(_: Any, name: Any) -> Any:
    """The address of a C function. Unlike a number, a name can be kept in Numba's disk cache."""

    def generate(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        kind = ir.FunctionType(_WORD, [])
        function = cgutils.get_or_insert_function(builder.module, kind, name.literal_value)
        return builder.ptrtoint(function, _WORD)

    return types.int64(name), generate
