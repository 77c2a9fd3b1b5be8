"""Spark's spelling in plain Python, and seeded columns of every type to try it on."""

import datetime
import decimal
import math
import zoneinfo

import numpy as np
import pyarrow as pa

INTEGER_TYPES = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
WORDS = ["", "a", "null", "two words", "naïve, 日本語", "longer than the twelve bytes of a view"]

SPELLED_TYPES = [
    pa.null(),
    pa.bool_(),
    pa.int8(),
    pa.int64(),
    pa.float32(),
    pa.float64(),
    pa.decimal128(38, 10),
    pa.decimal128(9, 9),
    pa.decimal128(5, 0),
    pa.date32(),
    pa.timestamp("us"),
    pa.timestamp("us", "America/New_York"),
    pa.string(),
    pa.large_string(),
    pa.list_(pa.int32()),
    pa.large_list(pa.list_(pa.float64())),
    pa.map_(pa.string(), pa.list_(pa.date32())),
    pa.struct([("a", pa.bool_()), ("b", pa.string()), ("c", pa.map_(pa.int16(), pa.string()))]),
    pa.list_(pa.struct([("x", pa.decimal128(10, 2)), ("y", pa.timestamp("us"))])),
]


def spell(value, kind):
    if value is None:
        return None
    if pa.types.is_dictionary(kind):
        return spell(value, kind.value_type)
    if pa.types.is_map(kind):
        pairs = (f"{_item(k, kind.key_type)} -> {_item(v, kind.item_type)}" for k, v in value)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_item(item, kind.value_type) for item in value) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(_item(value[field.name], field.type) for field in kind) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _spell_float(np.float64(value) if kind == pa.float64() else np.float32(value))
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.datetime):
        if kind.tz:
            value = value.astimezone(datetime.UTC).astimezone(zoneinfo.ZoneInfo(kind.tz))
        return value.replace(tzinfo=None).isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    return str(value)


def _item(value, kind):
    return "null" if value is None else spell(value, kind)


def _spell_float(value):
    if not math.isfinite(value):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(value)]
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(value, trim="0")
    digits, power = np.format_float_scientific(value, min_digits=1).split("e")
    return f"{digits}E{int(power)}"


def random_column(kind, size, seed=0):
    rng = np.random.default_rng(seed)
    return pa.array([_random_value(kind, rng) for _ in range(size)], kind)


def _random_value(kind, rng, nulls=0.15):
    if rng.random() < nulls or kind == pa.null():
        return None
    if pa.types.is_map(kind):
        keys = [_random_value(kind.key_type, rng, 0) for _ in range(rng.integers(4))]
        return [(key, _random_value(kind.item_type, rng)) for key in dict.fromkeys(keys)]
    if pa.types.is_struct(kind):
        return {field.name: _random_value(field.type, rng) for field in kind}
    if pa.types.is_nested(kind):
        size = getattr(kind, "list_size", rng.integers(4))
        return [_random_value(kind.value_type, rng) for _ in range(size)]
    if kind == pa.bool_():
        return bool(rng.integers(2))
    if pa.types.is_integer(kind):
        signed = pa.types.is_signed_integer(kind)
        number = int.from_bytes(rng.bytes(kind.byte_width), signed=signed)
        return number >> int(rng.integers(kind.bit_width))
    if pa.types.is_floating(kind):
        if rng.random() < 0.1:
            return float(rng.choice([math.nan, math.inf, -math.inf, 0.0, -0.0, 1e7, 1e-3]))
        return float(f"{rng.normal():.{rng.integers(17)}f}e{rng.integers(-9, 8)}")
    if pa.types.is_decimal(kind):
        digits = "".join(map(str, rng.integers(10, size=rng.integers(1, kind.precision + 1))))
        return decimal.Decimal(f"{rng.choice(['', '-'])}{digits}e{-kind.scale}")
    if kind == pa.date32():
        return int(rng.integers(-719_162, 2_932_896))
    if pa.types.is_timestamp(kind):
        step = 10 ** int(rng.integers(8))
        return int(rng.integers(-2 * 10**15, 5 * 10**15)) // step * step
    return WORDS[rng.integers(len(WORDS))]
