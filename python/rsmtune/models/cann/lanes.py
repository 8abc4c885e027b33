"""Vectors of single-precision numbers for numba, as wide as four of the processor's registers.

numba's own loops keep too few sums in registers for small matrix products. Here a vector is a
value, which LLVM lowers to the instructions of whatever processor it compiles for. `traced` turns
a formula that was written for NumPy or TensorFlow into such instructions, so each is written once.
"""

from collections.abc import Callable, Sequence
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model


def _register_lanes() -> int:
    """How many numbers one vector register holds on the processor that numba compiles for."""
    features = config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if features is None else features
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


LANES = _register_lanes()
WIDTH = 4 * LANES
_INDEX, _FLOAT = ir.IntType(32), ir.FloatType()
_VECTOR, _REGISTER = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_FLOAT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Vector{WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType()


def _picked(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    """The numbers at some places of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))(list(places)))


class Symbol:
    """A vector while its formula is compiled: each operation on it emits an instruction.

    The class also serves as the `xp` of a formula, with the functions that those use.
    """

    def __init__(self, builder: Any, value: Any) -> None:
        if isinstance(value, int | float):
            value = _VECTOR([float(value)] * WIDTH)
        elif value.type != _VECTOR:
            one = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
            value = _picked(builder, one, one, [0] * WIDTH)
        self.builder, self.value = builder, value

    def _of(self, other: Any) -> Any:
        return (other if isinstance(other, Symbol) else Symbol(self.builder, other)).value

    def _emit(self, operation: str, left: Any, right: Any) -> "Symbol":
        # A product and a sum may become one instruction, but nothing is put in another order.
        value = getattr(self.builder, operation)(
            self._of(left), self._of(right), flags=["contract"]
        )
        return Symbol(self.builder, value)

    def _call(self, name: str) -> "Symbol":
        signature = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{WIDTH}f32"
        )
        return Symbol(self.builder, self.builder.call(function, [self.value]))

    def __add__(self, other: Any) -> "Symbol":
        return self._emit("fadd", self, other)

    def __sub__(self, other: Any) -> "Symbol":
        return self._emit("fsub", self, other)

    def __rsub__(self, other: Any) -> "Symbol":
        return self._emit("fsub", other, self)

    def __mul__(self, other: Any) -> "Symbol":
        return self._emit("fmul", self, other)

    def __truediv__(self, other: Any) -> "Symbol":
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self._emit("fdiv", other, self)

    def __rpow__(self, base: float) -> "Symbol":
        return (self * log(base)).exp()

    def __neg__(self) -> "Symbol":
        return 0 - self

    def __abs__(self) -> "Symbol":
        return self._call("fabs")

    __radd__, __rmul__ = __add__, __mul__

    def if_below(self, limit: Any, then: Any, otherwise: Any) -> "Symbol":
        """`then` in the lanes that are below the limit, and else `otherwise`, also for NaN."""
        is_below = self.builder.fcmp_ordered("<", self.value, self._of(limit))
        return Symbol(
            self.builder, self.builder.select(is_below, self._of(then), self._of(otherwise))
        )

    def maximum(self, other: Any) -> "Symbol":
        """The larger of the two. A NaN in this vector stays one."""
        return self.if_below(other, other, self)

    def minimum(self, other: Any) -> "Symbol":
        """The smaller of the two. A NaN in this vector stays one."""
        return Symbol(self.builder, self._of(other)).if_below(self, other, self)

    def polynomial(self, coefficients: Sequence[float]) -> "Symbol":
        """The polynomial with these coefficients, the constant first."""
        total = Symbol(self.builder, coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total * self + coefficient
        return total

    def sqrt(self) -> "Symbol":
        """The square root."""
        return self._call("sqrt")

    def exp(self) -> "Symbol":
        """The exponential, as a power of two times a Taylor series of what is left."""
        builder, integers = self.builder, ir.VectorType(_INDEX, WIDTH)
        bounded = self.maximum(-87).minimum(89)
        # At this size a float has no fraction, so the sum holds the rounded power in its last bits.
        shift = 1.5 * 2**23 + 127
        shifted = bounded * (1 / log(2)) + shift
        bits = builder.shl(builder.bitcast(shifted.value, integers), integers([23] * WIDTH))
        # The logarithm of 2 comes in two parts, of which the first multiplies without rounding.
        power = shifted - shift
        rest = bounded - power * (355 / 512) - power * (log(2) - 355 / 512)
        series = rest.polynomial([1 / factorial(n) for n in range(8)])
        return series * Symbol(builder, builder.bitcast(bits, _VECTOR))

    def expm1(self) -> "Symbol":
        """The exponential less one, with all its digits near zero too."""
        series = self * self.polynomial([1 / factorial(n) for n in range(1, 8)])
        return abs(self).if_below(0.3, series, self.exp() - 1)

    def tanh(self) -> "Symbol":
        """The hyperbolic tangent."""
        return 1 - 2 / ((2 * self).exp() + 1)


def traced(*formulas: Callable[..., Any], results: int = 1) -> Any:
    """Formulas on `Symbol`s as one function for numba, which takes vectors or plain numbers.

    With several formulas, its first argument is the place of the one to use.
    """
    returned = _vector if results == 1 else types.UniTuple(_vector, results)

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = list(zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], strict=True))
        choice = given.pop(0)[0] if len(formulas) > 1 else _INDEX(0)
        symbols = [
            Symbol(
                builder,
                each if kind == _vector else context.cast(builder, each, kind, types.float32),
            )
            for each, kind in given
        ]
        slots = [cgutils.alloca_once(builder, _VECTOR) for _ in range(results)]
        for place, formula in enumerate(formulas):
            with builder.if_then(builder.icmp_signed("==", choice, choice.type(place))):
                found = formula(*symbols)
                for slot, symbol in zip(slots, [found] if results == 1 else found, strict=True):
                    builder.store(symbol.value, slot)
        values = [builder.load(slot) for slot in slots]
        return values[0] if results == 1 else context.make_tuple(builder, returned, values)

    def typed(_: Any, *arguments: Any) -> Any:
        return returned(types.StarArgTuple.from_types(arguments)), emit

    return intrinsic(typed)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, of: Any) -> Any:
    """A pointer to the place, counted through all of an array, that the second argument names."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), of.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:  # noqa: ARG001
    """The vector that starts at a place in an array. Nothing checks the array's bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=4)

    return _vector(array, types.intp), emit


@intrinsic
def load_apart(_: Any, array: Any, at: Any, step: Any) -> Any:  # noqa: ARG001
    """The vector of four registers' worth of numbers, which start `step` places apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, place, apart = arguments
        parts = []
        for _ in range(4):
            address = _address(context, builder, signature, (source, place), _REGISTER)
            parts.append(builder.load(address, align=4))
            place = builder.add(place, apart)
        halves = [_picked(builder, parts[n], parts[n + 1], range(2 * LANES)) for n in (0, 2)]
        return _picked(builder, halves[0], halves[1], range(WIDTH))

    return _vector(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:  # noqa: ARG001
    """Write a vector to an array, from a place on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _VECTOR)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:  # noqa: ARG001
    """Ask for a place in an array to be brought into the second cache. It may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, types.intp), emit


@intrinsic
def register_sums(_: Any, vector: Any) -> Any:
    """The sum of each of a vector's four registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        while (count := sums.type.count) > 4:
            part = count // 4
            lower = [place for place in range(count) if place % part < part // 2]
            upper = [place + part // 2 for place in lower]
            sums = builder.fadd(*(_picked(builder, sums, sums, each) for each in (lower, upper)))
        values = [builder.extract_element(sums, _INDEX(place)) for place in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, 4)(vector), emit


@intrinsic
def publish(_: Any, array: Any, at: Any, count: Any) -> Any:  # noqa: ARG001
    """Write a count, such that a thread which observes it sees all that was written before."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(64))
        builder.store_atomic(arguments[2], address, "release", 8)

    return types.void(array, types.intp, types.int64), emit


@intrinsic
def observe(_: Any, array: Any, at: Any) -> Any:  # noqa: ARG001
    """Read a count that another thread may `publish`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(64))
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(array, types.intp), emit
