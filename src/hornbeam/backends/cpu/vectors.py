"""Vector operations on lists and masks of rows."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config

from hornbeam.runtime.intrinsics import element_address, intrinsic, splat

LANES, WORD = 16, 64
# `bits_in_set` looks among this many uint32 at once.
SET_WORDS = 32
_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()
HAS_AVX512 = "+avx512bw" in _FEATURES.split(",")
HAS_AVX2 = "+avx2" in _FEATURES.split(",")

_I8, _I16, _I32, _I64 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_ROWS, _FLAGS = ir.VectorType(_I32, LANES), ir.VectorType(_I8, LANES)
_SHORTS, _EIGHT = ir.VectorType(_I16, WORD), ir.VectorType(_I32, 8)
# For each byte: the numbers of its set bits, and then those of the others, backwards.
_BIT_ORDERS = bytes(
    bit
    for byte in range(256)
    for bit in sorted(range(8), key=lambda i: i if byte >> i & 1 else 16 - i)
)


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements of an array of the Numba type `kind`."""
    address = element_address(context, builder, (kind, types.int64), (array, index), lanes)
    element = context.get_data_type(kind.dtype)
    return builder.bitcast(address, ir.VectorType(element, lanes).as_pointer())


def _call(builder: Any, name: str, *operands: Any) -> Any:
    """Call one of LLVM's functions whose result is like its first operand."""
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _compress(builder: Any, rows: Any, wanted: Any) -> Any:
    return _call(builder, "llvm.experimental.vector.compress.v16i32", rows, wanted, rows)


def _bit_order(context: Any, builder: Any, bits: Any) -> Any:
    """The entry of _BIT_ORDERS for the byte `bits`, which stands in for compressing."""
    table, kind = context.insert_const_bytes(builder.module, _BIT_ORDERS), ir.VectorType(_I8, 8)
    entry = builder.gep(builder.bitcast(table, kind.as_pointer()), [bits])
    return builder.zext(builder.load(entry, align=1), _EIGHT)


def _look_up(builder: Any, table: Any, places: Any) -> Any:
    """`table[places % WORD]`, for WORD 16-bit lanes."""

    def lanes(first: Any, second: Any, chosen: range) -> Any:
        return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(chosen))(list(chosen)))

    halves = range(WORD // 2), range(WORD // 2, WORD)
    low, high = (lanes(table, table, half) for half in halves)
    name = "llvm.x86.avx512.vpermi2var.hi.512"
    first, second = (_call(builder, name, low, lanes(places, places, h), high) for h in halves)
    return lanes(first, second, range(WORD))


def _lanes_of(builder: Any, bits: Any, first: int, lanes: int) -> Any:
    """Some of a word's bits, as a vector of flags."""
    part = builder.trunc(builder.lshr(bits, _I64(first)), ir.IntType(lanes))
    return builder.bitcast(part, ir.VectorType(ir.IntType(1), lanes))


def _bits_of(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)


@intrinsic
def place_lanes(_: Any, rows: Any, flags: Any, left: Any, right: Any) -> Any:
    """Of the LANES uint32 at `rows`, write those flagged to `left` and the others to `right`.

    Each argument is a pair of an array and an index. The left rows run on from their index, and
    the right rows run back from the last of LANES places. Both may spoil all LANES places.
    Returns the number of left rows. Only for AVX2.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(place: int, lanes: int = LANES, further: Any = None) -> Any:
            array, index = cgutils.unpack_tuple(builder, arguments[place], 2)
            index = index if further is None else builder.add(index, further)
            return _vector_at(context, builder, signature.args[place][0], array, index, lanes)

        def place_eight(first: int, left_at: Any, right_at: Any) -> Any:
            own = builder.and_(builder.lshr(bits, _I64(first)), _I64(255))
            values = builder.load(pointer(0, 8, _I64(first)), align=4)
            values = _call(
                builder, "llvm.x86.avx2.permd", values, _bit_order(context, builder, own)
            )
            builder.store(values, pointer(2, 8, left_at), align=4)
            builder.store(values, pointer(3, 8, right_at), align=4)
            return builder.ctpop(own)

        flagged = builder.icmp_unsigned("!=", builder.load(pointer(1), align=1), _FLAGS(None))
        bits = _bits_of(builder, flagged)
        if HAS_AVX512:
            values = builder.load(pointer(0), align=4)
            rights = _compress(builder, values, builder.not_(flagged))
            backwards = ir.Constant(_ROWS, list(range(LANES))[::-1])
            builder.store(_compress(builder, values, flagged), pointer(2), align=4)
            builder.store(builder.shuffle_vector(rights, rights, backwards), pointer(3), align=4)
        elif HAS_AVX2:
            lefts = place_eight(0, _I64(0), _I64(8))
            place_eight(8, lefts, lefts)
        return builder.ctpop(bits)

    return types.uint64(rows, flags, left, right), generate


@intrinsic
def write_bit_numbers(_: Any, bits: Any, first: Any, out: Any, at: Any) -> Any:
    """From `out[at]` on, write `first + i` for each bit i that is set. It spoils WORD places."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, row, array, place = arguments
        lanes = LANES if HAS_AVX512 else 8
        for lane in range(0, WORD, lanes):
            wanted = _lanes_of(builder, word, lane, lanes)
            bits = _bits_of(builder, wanted)
            if HAS_AVX512:
                numbers = _compress(builder, _ROWS(list(range(LANES))), wanted)
            else:
                numbers = _bit_order(context, builder, bits)
            base = splat(builder, builder.trunc(builder.add(row, _I64(lane)), _I32), lanes)
            pointer = _vector_at(context, builder, out, array, place, lanes)
            builder.store(builder.add(base, numbers), pointer, align=4)
            place = builder.add(place, builder.ctpop(bits))

    return types.void(types.uint64, types.uint64, out, types.uint64), generate


@intrinsic
def add_where(_: Any, bits: Any, value: Any, scores: Any, at: Any) -> Any:
    """Add `value` to `scores[at + i]` for each bit i that is set. It rewrites WORD places."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, addend, array, place = arguments
        negated = splat(builder, builder.fneg(addend), 8)
        for lane in range(0, WORD, 8):
            pointer = _vector_at(context, builder, scores, array, builder.add(place, _I64(lane)), 8)
            own_bits = ir.VectorType(_I64, 8)([1 << (lane + i) for i in range(8)])
            kept = builder.and_(splat(builder, word, 8), own_bits)
            wanted = builder.icmp_unsigned("==", kept, own_bits)
            # Taking away 0.0 changes no number. A masked store would be very slow on AMD.
            taken = builder.select(wanted, negated, negated.type(None))
            builder.store(builder.fsub(builder.load(pointer, align=8), taken), pointer, align=8)

    return types.void(types.uint64, types.float64, scores, types.uint64), generate


@intrinsic
def add_to_bytes(_: Any, bits: Any, value: Any, out: Any, at: Any) -> Any:
    """`add_where` for uint8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, addend, array, place = arguments
        kind, pointer = (
            ir.VectorType(_I8, WORD),
            _vector_at(context, builder, out, array, place, WORD),
        )
        eight = builder.bitcast(word, ir.VectorType(_I8, 8))
        places = ir.VectorType(_I32, WORD)([i // 8 for i in range(WORD)])
        own_bits = kind([1 << i % 8 for i in range(WORD)])
        kept = builder.and_(builder.shuffle_vector(eight, eight, places), own_bits)
        wanted = builder.icmp_unsigned("==", kept, own_bits)
        added = builder.select(wanted, splat(builder, addend, WORD), kind(None))
        builder.store(builder.add(builder.load(pointer, align=1), added), pointer, align=1)

    return types.void(types.uint64, types.uint8, out, types.uint64), generate


@intrinsic
def bits_outside(_: Any, column: Any, at: Any, first: Any, count: Any) -> Any:
    """A bit for each of the WORD bins from `column[at]` on: whether it is outside the range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, row, *bounds = arguments
        bins = builder.load(_vector_at(context, builder, column, array, row, WORD), align=1)
        low, span = (splat(builder, builder.trunc(b, bins.type.element), WORD) for b in bounds)
        return builder.bitcast(builder.icmp_unsigned(">=", builder.sub(bins, low), span), _I64)

    return types.uint64(column, types.uint64, types.uint32, types.uint32), generate


@intrinsic
def bits_in_set(_: Any, column: Any, at: Any, members: Any, parts: Any) -> Any:
    """Like `bits_outside`: whether the bin's bit is set in `members`. Only for AVX-512.

    `members` is `parts` times SET_WORDS long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(kind: Any, array: Any, index: Any, lanes: int) -> Any:
            return builder.load(_vector_at(context, builder, kind, array, index, lanes), align=1)

        def each(value: int) -> Any:
            return _SHORTS([value] * WORD)

        if not HAS_AVX512:
            return _I64(0)
        array, row, words, count = arguments
        bins = builder.zext(load(column, array, row, WORD), _SHORTS)
        held = cgutils.alloca_once(builder, _SHORTS)
        builder.store(each(0), held)
        with cgutils.for_range(builder, count) as part:
            table = load(members, words, builder.mul(part.index, _I64(SET_WORDS)), SET_WORDS)
            found = _look_up(builder, builder.bitcast(table, _SHORTS), builder.lshr(bins, each(4)))
            number = splat(builder, builder.trunc(part.index, _I16), WORD)
            in_part = builder.icmp_unsigned("==", builder.lshr(bins, each(10)), number)
            builder.store(builder.select(in_part, found, builder.load(held)), held)
        own_bits = builder.shl(each(1), builder.and_(bins, each(15)))
        hits = builder.icmp_unsigned("!=", builder.and_(builder.load(held), own_bits), each(0))
        return builder.bitcast(hits, _I64)

    return types.uint64(column, types.uint64, members, types.int64), generate


@intrinsic
def bits_in_byte_set(_: Any, column: Any, at: Any, members: Any) -> Any:
    """`bits_in_set` for a column of bytes, whose set is 8 uint32. Only for AVX2."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, row, words = arguments
        found, lanes = _I64(0), WORD // 2
        if not HAS_AVX2 or column.dtype != types.uint8:
            return found
        kind = ir.VectorType(_I8, lanes)

        def each(value: int) -> Any:
            return kind([value] * lanes)

        def look_up(sixteen: Any, places: Any) -> Any:
            return _call(builder, "llvm.x86.avx2.pshuf.b", sixteen, places)

        table = builder.load(_vector_at(context, builder, members, words, _I64(0), 8), align=4)
        low, high = (
            builder.bitcast(builder.shuffle_vector(table, table, table.type(half * 2)), kind)
            for half in ([0, 1, 2, 3], [4, 5, 6, 7])
        )
        for first in (0, lanes):
            place = builder.add(row, _I64(first))
            bins = builder.load(_vector_at(context, builder, column, array, place, lanes), align=1)
            byte, is_high = builder.lshr(bins, each(3)), builder.icmp_signed("<", bins, each(0))
            bits = builder.select(is_high, look_up(high, byte), look_up(low, byte))
            own = look_up(kind([1 << i % 8 for i in range(lanes)]), builder.and_(bins, each(7)))
            hits = builder.bitcast(builder.icmp_unsigned("==", builder.and_(bits, own), own), _I32)
            found = builder.or_(found, builder.shl(builder.zext(hits, _I64), _I64(first)))
        return found

    return types.uint64(column, types.uint64, members), generate
