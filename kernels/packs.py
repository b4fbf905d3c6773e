"""A Numba type for WIDTH lanes at once, held in vector registers.

A long chain of dependent operations, such as a polynomial or Philox, leaves the processor waiting if it runs on one
register at a time, which is how LLVM vectorises such a loop. A pack is a plain LLVM vector that spans several
registers on any processor, so each operation becomes several independent instructions.

Packs hold doubles, unsigned 64-bit words or truth values. They have Python's arithmetic, bitwise and comparison
operators, and a number that meets a pack stands for a pack of copies. All of this works in jitted code only.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 16
CACHE_LINE = 64

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
SLICE = 8 if "+avx512f" in _FEATURES else 4
"""The doubles in one register. A loop that holds too many packs for the registers takes them a slice at a time."""

Pack: TypeAlias = Any

_ELEMENTS = {types.float64: ir.DoubleType(), types.uint64: ir.IntType(64), types.boolean: ir.IntType(1)}
_INDEX = ir.IntType(32)


class _PackType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int = WIDTH) -> None:
        self.element, self.width = element, width
        super().__init__(f"pack({element}, {width})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.width)


_DOUBLES, _WORDS, _TRUTHS = map(_PackType, _ELEMENTS)
_SLICES = _PackType(types.float64, SLICE)
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _as_pack(context: Any, builder: Any, value: Any, given: Any, wanted: _PackType) -> Any:
    if given == wanted:
        return value
    blank = wanted.vector(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, wanted.element), _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, wanted.width)(None))


def _lowering(emit: Callable[..., Any], *kinds: _PackType) -> Callable[..., Any]:
    """Numba's form of `emit(builder, *operands)`, whose operands become packs of these kinds."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        each = zip(operands, signature.args, kinds, strict=True)
        return emit(builder, *(_as_pack(context, builder, *operand) for operand in each))

    return lower


def _define(function: Any, kind: _PackType, result: _PackType, emit: Callable[..., Any]) -> None:
    """Give an operator of two operands a meaning for this kind of pack."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, _: Any) -> Any:
            return result(*operands) if kind in operands else None

    infer_global(function)(Typing)
    for operands in [(kind, kind), (kind, types.Number), (types.Number, kind)]:
        lower_builtin(function, *operands)(_lowering(emit, kind, kind))


def _instruction(name: str, *leading: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*leading, *operands, **options)


for _name in ["add", "sub", "mul", "truediv"]:
    _emit = _instruction("f" + _name.removeprefix("true"), flags=["contract"])
    _define(getattr(operator, _name), _DOUBLES, _DOUBLES, _emit)
    _define(getattr(operator, _name), _SLICES, _SLICES, _emit)
for _name in ["add", "sub", "mul", "and_", "or_", "xor", "lshift", "rshift"]:
    _emit = _instruction({"lshift": "shl", "rshift": "lshr"}.get(_name, _name))
    _define(getattr(operator, _name), _WORDS, _WORDS, _emit)
for _name, _symbol in [("lt", "<"), ("gt", ">"), ("eq", "==")]:
    _define(getattr(operator, _name), _DOUBLES, _TRUTHS, _instruction("fcmp_ordered", _symbol))


def _function(result: _PackType, emit: Callable[..., Any], *kinds: _PackType) -> Callable[..., Pack]:
    lower = _lowering(emit, *kinds)

    # Numba counts the operands of an intrinsic from its Python signature.
    def unary(_: Any, a: Any) -> Any:
        return result(a), lower

    def binary(_: Any, a: Any, b: Any) -> Any:
        return result(a, b), lower

    def ternary(_: Any, a: Any, b: Any, c: Any) -> Any:
        return result(a, b, c), lower

    function: Callable[..., Pack] = intrinsic((unary, binary, ternary)[len(kinds) - 1])
    return function


def _llvm(name: str) -> Callable[..., Any]:
    """One of LLVM's own functions from doubles to doubles, which exist for every processor."""

    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES.vector, [_DOUBLES.vector] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), operands)

    return emit


def _larger(builder: Any, a: Any, b: Any) -> Any:
    # Without the fence, LLVM turns `x = larger(a, x)` into a masked store, which takes ten times as long on AMD's Zen.
    return _llvm("arithmetic.fence")(builder, builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _address(context: Any, builder: Any, signature: Any, operands: Any, pack: _PackType) -> Any:
    kind = signature.args[0]
    indices = [context.cast(builder, operands[at], signature.args[at], types.intp) for at in (1, 2)]
    # Numba's `make_array` would copy the array's fields to the stack, and LLVM's time to undo thousands of such copies
    # in one loop grows faster than their square.
    data, shape, strides = (
        context.data_model_manager[kind].get(builder, operands[0], field) for field in ("data", "shape", "strides")
    )
    shape, strides = cgutils.unpack_tuple(builder, shape), cgutils.unpack_tuple(builder, strides)
    first = cgutils.get_item_pointer2(context, builder, data, shape, strides, kind.layout, indices)
    return builder.bitcast(first, pack.vector.as_pointer())


def _reader(width: int) -> Callable[[Any, int, int], Pack]:
    def read(_: Any, rows: Any, row: Any, lane: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return builder.load(_address(context, builder, signature, operands, signature.return_type), align=8)

        return (_PackType(rows.dtype, width)(rows, row, lane), lower) if rows.layout == "C" else None

    function: Callable[[Any, int, int], Pack] = intrinsic(read)
    return function


def _write(_: Any, rows: Any, row: Any, lane: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = _PackType(rows.dtype, SLICE if value == _SLICES else WIDTH)
        pack = _as_pack(context, builder, operands[3], value, kind)
        builder.store(pack, _address(context, builder, signature, operands, kind), align=8)

    return (types.void(rows, row, lane, value), lower) if rows.layout == "C" else None


def _prefetch(_: Any, rows: Any, row: Any, lane: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first = builder.bitcast(_address(context, builder, signature, operands, _DOUBLES), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [first.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_write, nearest_cache, data = _INDEX(1), _INDEX(3), _INDEX(1)
        for offset in range(0, 8 * WIDTH, CACHE_LINE):
            builder.call(function, [builder.gep(first, [_INDEX(offset)]), to_write, nearest_cache, data])

    return types.void(rows, row, lane), lower


def _polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        numbers = cgutils.unpack_tuple(builder, operands[1])
        terms = [_as_pack(context, builder, each, types.float64, _DOUBLES) for each in numbers]
        total = terms.pop()
        for term in reversed(terms):
            total = _llvm("fmuladd")(builder, total, operands[0], term)
        return total

    return _DOUBLES(x, coefficients), lower


def _any(_: Any, truths: Any) -> Any:
    mask = ir.IntType(WIDTH)
    return types.boolean(truths), _lowering(
        lambda builder, a: builder.icmp_unsigned("!=", builder.bitcast(a, mask), mask(0)), _TRUTHS
    )


def _sum(_: Any, x: Any) -> Any:
    def emit(builder: Any, pack: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), pack.type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f64")
        return builder.call(reduce, [ir.DoubleType()(0), pack], fastmath=["reassoc"])

    return types.float64(x), _lowering(emit, _DOUBLES)


def _align_stack(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        builder.function.attributes.alignstack = CACHE_LINE
        # Inlining would drop the alignment.
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.void(), lower


align_stack: Callable[[], None] = intrinsic(_align_stack)
"""Call this in a `jitted` function that holds more packs than fit in registers.

LLVM keeps the rest on the stack, unaligned. Where one then straddles two pages, the noise takes 60% longer.
"""

read = _reader(WIDTH)
"""read(rows, row, lane) is rows[row, lane : lane + WIDTH]. Bounds are not checked."""

read_slice = _reader(SLICE)
"""Likewise SLICE doubles. A slice has the four arithmetic operators, and `write` takes it too."""

write: Callable[[Any, int, int, Pack], None] = intrinsic(_write)
"""write(rows, row, lane, pack) sets those same lanes."""

prefetch: Callable[[Any, int, int], None] = intrinsic(_prefetch)
"""prefetch(rows, row, lane) starts to fetch those lanes from memory, for a later write."""

polynomial: Callable[[Pack, tuple[float, ...]], Pack] = intrinsic(_polynomial)
"""c[0] + c[1] x + c[2] x^2 + ..., by Horner's rule."""

any_lane: Callable[[Pack], bool] = intrinsic(_any)
"""Whether a comparison holds in some lane."""

lane_sum: Callable[[Pack], float] = intrinsic(_sum)
"""The sum over the lanes, in any order."""

copies = _function(_WORDS, lambda _, word: word, _WORDS)
"""One word in every lane."""

spread = _function(_DOUBLES, lambda _, x: x, _DOUBLES)
"""One double in every lane. A pack stays as it is."""

count_from = _function(_WORDS, lambda builder, word: builder.add(word, _WORDS.vector(list(range(WIDTH)))), _WORDS)
"""word, word + 1, word + 2..."""

to_bits = _function(_WORDS, lambda builder, x: builder.bitcast(x, _WORDS.vector), _DOUBLES)
from_bits = _function(_DOUBLES, lambda builder, bits: builder.bitcast(bits, _DOUBLES.vector), _WORDS)

top_bit = _function(_TRUTHS, lambda builder, bits: builder.icmp_signed("<", bits, _WORDS.vector(None)), _WORDS)
"""Whether bit 63 is set, which is the one that vector instructions select by."""

where = _function(_DOUBLES, _instruction("select"), _TRUTHS, _DOUBLES, _DOUBLES)
sqrt = _function(_DOUBLES, _llvm("sqrt"), _DOUBLES)
fabs = _function(_DOUBLES, _llvm("fabs"), _DOUBLES)
maximum = _function(_DOUBLES, _llvm("maximum"), _DOUBLES, _DOUBLES)
minimum = _function(_DOUBLES, _llvm("minimum"), _DOUBLES, _DOUBLES)
copysign = _function(_DOUBLES, _llvm("copysign"), _DOUBLES, _DOUBLES)

larger = _function(_DOUBLES, _larger, _DOUBLES, _DOUBLES)
"""a if a > b, else b. It is one instruction, where `maximum` takes several to pass on a NaN in a."""

fma = _function(_DOUBLES, _llvm("fma"), _DOUBLES, _DOUBLES, _DOUBLES)
"""a * b + c with a single rounding, on any processor."""
