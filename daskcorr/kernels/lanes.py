"""A small matrix held in SIMD registers, for loops that numba does not vectorise.

A block of lanes is a few rows of one cache line each: 16 float32 or 8 float64. Operations are
elementwise and broadcast as NumPy's do. Nothing is reordered, so a result does not depend on
where in a block, a tile or a cluster it was computed. LLVM maps the rows onto whatever vector
registers the processor has.

`load`, `store` and `add_to` clip a block to the array's last row and column, so kernels need no
tail loops. Arrays must be C-contiguous, and a single row that is named must exist.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LINE_BYTES = 64
SQUARE = 8
_INT32 = ir.IntType(32)


class Lanes(types.Type):
    """The numba type of a block."""

    def __init__(self, dtype: Any, rows: int, width: int) -> None:
        self.dtype, self.rows, self.width = dtype, rows, width
        super().__init__(f"Lanes({dtype}, {rows}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Lanes) -> None:
        row = ir.VectorType(manager.lookup(block.dtype).get_value_type(), block.width)
        super().__init__(manager, block, ir.ArrayType(row, block.rows))


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT32, len(values)), values)


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(first, blank, _indices([0] * width))


def _split(builder: Any, block: Any) -> list[Any]:
    return [builder.extract_value(block, row) for row in range(block.type.count)]


def _call(builder: Any, name: str, vector: Any, returns: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, whose {} stands for the vector type."""
    element = {"float": "f32", "double": "f64"}.get(str(vector.element), str(vector.element))
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    full = "llvm." + name.format(f"v{vector.count}{element}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full), args)


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, *xs: _call(builder, name + ".{}", xs[0].type, xs[0].type, *xs)


def _convert(builder: Any, row: Any, element: Any) -> Any:
    if row.type.element == element:
        return row
    if isinstance(row.type.element, ir.IntType):
        cast = builder.sitofp
    else:
        cast = builder.fpext if isinstance(element, ir.DoubleType) else builder.fptrunc
    return cast(row, ir.VectorType(element, row.type.count))


class _Matrix:
    """Emits clipped accesses to a C-contiguous matrix."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        if kind.layout != "C" or kind.ndim != 2:
            raise TypeError(f"lanes need a C-contiguous matrix, not {kind}")
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.element = context.get_value_type(kind.dtype)
        self.height, self.length = cgutils.unpack_tuple(builder, array.shape)

    def address(self, i: Any, j: Any) -> Any:
        return self.builder.gep(self.data, [self.builder.add(self.builder.mul(i, self.length), j)])

    def below(self, at: Any, rows: Any) -> Any:
        return self.builder.gep(at, [self.builder.mul(self.length, rows)])

    def clamped(self, i: Any) -> Any:
        last = self.builder.sub(self.height, i.type(1))
        return self.builder.select(self.builder.icmp_signed("<", i, last), i, last)

    def access(self, i: Any, j: Any, block: Lanes, emit: Callable[[Any], None]) -> None:
        """Emit an access twice: for a block wholly inside, and with a mask at the matrix's edge."""
        builder, width = self.builder, block.width
        left = builder.sub(self.length, j)
        inside = builder.icmp_signed(">=", left, left.type(width))
        if block.rows > 1:
            below = builder.sub(self.height, i)
            inside = builder.and_(inside, builder.icmp_signed(">=", below, i.type(block.rows)))
        with builder.if_else(inside, likely=True) as (whole, clipped):
            with whole:
                emit(None)
            with clipped:
                limit = _splat(builder, builder.trunc(left, _INT32), width)
                emit(builder.icmp_signed("<", _indices(range(width)), limit))

    def read(self, at: Any, width: int, mask: Any) -> Any:
        vector = ir.VectorType(self.element, width)
        at = self.builder.bitcast(at, vector.as_pointer())
        if mask is None:
            return self.builder.load(at, align=1)
        args = at, _INT32(1), mask, ir.Constant(vector, None)
        return _call(self.builder, "masked.load.{}.p0", vector, vector, *args)

    def write(self, at: Any, row: Any, mask: Any) -> None:
        at = self.builder.bitcast(at, row.type.as_pointer())
        if mask is None:
            self.builder.store(row, at, align=1)
        else:
            args = row, at, _INT32(1), mask
            _call(self.builder, "masked.store.{}.p0", row.type, ir.VoidType(), *args)


def _load(array: Any, block: Lanes) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        matrix, (top, left) = _Matrix(context, builder, array, args[0]), args[1:3]
        slot = cgutils.alloca_once(builder, context.get_value_type(block))

        def emit(mask: Any) -> None:
            values, corner = [], matrix.address(top, left)
            for r in map(top.type, range(block.rows)):
                at = matrix.below(corner, r)
                if mask is not None:
                    at = matrix.address(matrix.clamped(builder.add(top, r)), left)
                values.append(matrix.read(at, block.width, mask))
            builder.store(cgutils.pack_array(builder, values), slot)

        matrix.access(top, left, block, emit)
        return builder.load(slot)

    return generate


def accessors(row_bytes: int) -> tuple[Any, ...]:
    """`width`, `zeros`, `load`, `load_line` and `splat`, for blocks with rows of this size."""

    def count(array: Any) -> int:
        return int(row_bytes * 8 // array.dtype.bitwidth)

    @intrinsic
    def width(_: Any, array: Any) -> Any:
        """The number of lanes that a row of a block takes from `array`."""
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, count(array))

    @intrinsic
    def zeros(_: Any, array: Any) -> Any:
        """One row of zeros, of the dtype and width that suit `array`."""
        block = Lanes(array.dtype, 1, count(array))
        return block(array), lambda context, *_: ir.Constant(context.get_value_type(block), None)

    @intrinsic
    def load(_: Any, array: Any, i: Any, j: Any) -> Any:
        """array[i, j:j + width], padded with zeros."""
        block = Lanes(array.dtype, 1, count(array))
        return block(array, types.intp, types.intp), _load(array, block)

    @intrinsic
    def load_line(_: Any, array: Any, i: Any) -> Any:
        """Row i of an array that is exactly as wide as a block, with no check."""
        block = Lanes(array.dtype, 1, count(array))

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            matrix, row = _Matrix(context, builder, array, args[0]), args[1]
            matrix.length = row.type(block.width)
            return cgutils.pack_array(
                builder, [matrix.read(matrix.address(row, row.type(0)), block.width, None)]
            )

        return block(array, types.intp), generate

    @intrinsic
    def splat(_: Any, array: Any, i: Any, j: Any) -> Any:
        """array[i, j] in every lane; past the end the last row repeats."""
        block = Lanes(array.dtype, 1, count(array))

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            matrix = _Matrix(context, builder, array, args[0])
            value = builder.load(matrix.address(matrix.clamped(args[1]), args[2]))
            return cgutils.pack_array(builder, [_splat(builder, value, block.width)])

        return block(array, types.intp, types.intp), generate

    return width, zeros, load, load_line, splat


width, zeros, load, load_line, splat = accessors(LINE_BYTES)


@intrinsic
def load_like(_: Any, array: Any, i: Any, j: Any, other: Any) -> Any:
    """`load`, with as many lanes as the block `other` has."""
    block = Lanes(array.dtype, 1, other.width)
    return block(array, types.intp, types.intp, other), _load(array, block)


@intrinsic
def load_square(_: Any, array: Any, i: Any, j: Any) -> Any:
    """array[i:i + SQUARE, j:j + SQUARE]. Past the end, the last row repeats."""
    block = Lanes(array.dtype, SQUARE, SQUARE)
    return block(array, types.intp, types.intp), _load(array, block)


@intrinsic
def stack(_: Any, rows: Any) -> Any:
    """One block from a tuple of one-row blocks."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        blocks = _split(builder, args[0])
        return cgutils.pack_array(builder, [builder.extract_value(one, 0) for one in blocks])

    return Lanes(rows.dtype.dtype, rows.count, rows.dtype.width)(rows), generate


@intrinsic
def fence(_: Any) -> Any:
    """Keep LLVM from unrolling the loop around this, which would spill registers."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent",))

    return types.void(), generate


@intrinsic
def prefetch(_: Any, vector: Any, i: Any) -> Any:
    """Start to fetch the cache line of vector[i]. Any position is safe."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        at = builder.gep(context.make_array(vector)(context, builder, args[0]).data, [args[1]])
        for_reading, into_every_level, as_data = _INT32(0), _INT32(3), _INT32(1)
        hints = builder.bitcast(at, cgutils.voidptr_t), for_reading, into_every_level, as_data
        signature = ir.FunctionType(ir.VoidType(), [hint.type for hint in hints])
        fetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(fetch, hints)

    return types.void(vector, types.intp), generate


@intrinsic
def stream(_: Any, array: Any, i: Any, j: Any, block: Any) -> Any:
    """Write one whole, aligned cache line past the cache. Call `flush` after the last."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        row = builder.extract_value(args[3], 0)
        at = _Matrix(context, builder, array, args[0]).address(args[1], args[2])
        write = builder.store(row, builder.bitcast(at, row.type.as_pointer()), align=LINE_BYTES)
        write.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))

    return types.void(array, types.intp, types.intp, block), generate


@intrinsic
def flush(_: Any) -> Any:
    """Make streamed lines visible to other threads."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


def _writer(*, adds: bool) -> Any:
    def typer(_: Any, array: Any, i: Any, j: Any, block: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
            matrix, (top, left, values) = _Matrix(context, builder, array, args[0]), args[1:]

            def emit(mask: Any) -> None:
                for r, value in enumerate(_split(builder, values)):
                    at = matrix.below(matrix.address(top, left), top.type(r))
                    exists = builder.icmp_signed("<", builder.add(top, top.type(r)), matrix.height)
                    with builder.if_then(cgutils.true_bit if mask is None else exists):
                        new = _convert(builder, value, matrix.element)
                        if adds:
                            new = builder.fadd(matrix.read(at, block.width, mask), new)
                        matrix.write(at, new, mask)

            matrix.access(top, left, block, emit)

        return types.void(array, types.intp, types.intp, block), generate

    return intrinsic(typer)


# store(array, i, j, block) and add_to(array, i, j, block) convert to the array's dtype.
store = _writer(adds=False)
add_to = _writer(adds=True)


def _converter(dtype: Any) -> Any:
    def typer(_: Any, block: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            element = context.get_value_type(dtype)
            rows = [_convert(builder, row, element) for row in _split(builder, args[0])]
            return cgutils.pack_array(builder, rows)

        return Lanes(dtype, block.rows, block.width)(block), generate

    return intrinsic(typer)


as_float32 = _converter(types.float32)
as_float64 = _converter(types.float64)


@intrinsic
def transposed(_: Any, block: Any) -> Any:
    """The transpose of a square block."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        rows, n = _split(builder, args[0]), block.width
        for step in (1 << bit for bit in range(n.bit_length() - 1)):
            # Swap the two off-diagonal quarters of every square of side 2 * step.
            upper = _indices(n + k - step if k & step else k for k in range(n))
            lower = _indices(n + k if k & step else k + step for k in range(n))
            for r in (r for r in range(n) if not r & step):
                pair = rows[r], rows[r + step]
                rows[r], rows[r + step] = (builder.shuffle_vector(*pair, m) for m in (upper, lower))
        return cgutils.pack_array(builder, rows)

    return block(block), generate


@intrinsic
def total(_: Any, block: Any) -> Any:
    """The float64 sum of a one-row block, added pairwise in a fixed order."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        row = _convert(builder, builder.extract_value(args[0], 0), ir.DoubleType())
        while (half := row.type.count // 2) > 0:
            parts = (_indices(range(start, start + half)) for start in (0, half))
            row = builder.fadd(*(builder.shuffle_vector(row, row, part) for part in parts))
        return builder.extract_element(row, _INT32(0))

    return types.float64(block), generate


def _elementwise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Type and generate `emit` over blocks and scalars, broadcast against each other."""
    blocks = [operand for operand in operands if isinstance(operand, Lanes)]
    result = Lanes(blocks[0].dtype, max(block.rows for block in blocks), blocks[0].width)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def rows(kind: Any, value: Any) -> list[Any]:
            if isinstance(kind, Lanes):
                return _split(builder, value) * (result.rows // kind.rows)
            scalar = context.cast(builder, value, kind, result.dtype)
            return [_splat(builder, scalar, result.width)] * result.rows

        each = zip(*map(rows, operands, args), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *row) for row in each])

    return result(*operands), generate


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: _elementwise(emit, x))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: _elementwise(emit, x, y))


def _choice(order: str) -> Any:
    return _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(order, x, y), x, y))


absolute = _unary(_math("fabs"))
sqrt = _unary(_math("sqrt"))
minimum = _choice("<")
maximum = _choice(">")


def _log_part(*, exponent: bool) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        def every(value: int) -> Any:
            return _indices([value] * x.type.count)

        bits = builder.bitcast(x, every(0).type)
        power = builder.sub(bits, every(0x3F3504F3))  # the bits of sqrt(1/2)
        if exponent:
            return builder.sitofp(builder.ashr(power, every(23)), x.type)
        return builder.bitcast(builder.sub(bits, builder.and_(power, every(-(1 << 23)))), x.type)

    return _unary(emit)


# For float32, x = mantissa(x) * 2 ** exponent(x), with the mantissa from sqrt(1/2) to sqrt(2).
exponent = _log_part(exponent=True)
mantissa = _log_part(exponent=False)


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once where the processor can."""
    return _elementwise(_math("fmuladd"), x, y, z)


def _comparison(order: str) -> Any:
    def typer(_: Any, x: Any, y: Any) -> Any:
        _, compare = _elementwise(lambda builder, *pair: builder.fcmp_ordered(order, *pair), x, y)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows = _split(builder, compare(context, builder, signature, args))
            bits = builder.bitcast(functools.reduce(builder.or_, rows), ir.IntType(x.width))
            return builder.zext(bits, context.get_value_type(types.intp))

        return types.intp(x, y), generate

    return intrinsic(typer)


# below(x, y), at_most(x, y) and differ(x, y) give
# a bit for each lane, set if it holds there in any row.
below = _comparison("<")
at_most = _comparison("<=")
differ = _comparison("!=")


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits of a 64-bit word."""
    return types.int64(word), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit; `bits &= bits - 1` moves on to the next."""
    signature = types.intp(types.intp)
    return signature, lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


def _define(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y))

    @overload(symbol, strict=False)
    def _(x: Any, y: Any) -> Any:
        if isinstance(x, Lanes) or isinstance(y, Lanes):
            return lambda x, y: apply(x, y)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
