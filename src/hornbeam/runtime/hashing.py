"""Random numbers without state: each is a hash of a stream and a key.

A stream names one decision (seed, purpose, round); a key names the thing decided on (a row, a
feature, a node). No draw depends on the order of the others, or on who makes it.
"""

import hashlib

import numpy as np

from hornbeam.runtime.kernel import Array, Scalar, inline, kernel


def stream(seed: int, purpose: str, *steps: int) -> np.uint64:
    name = f"{int(seed)} {purpose}" + " %d" * len(steps) % steps
    digest = hashlib.blake2b(name.encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


@inline
def draw_bits(stream: Scalar, key: Scalar) -> Scalar:
    """64 random bits: output number `key` of the SplitMix64 generator started at `stream`."""
    bits = np.uint64(stream) + np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def draw_uniform(stream: Scalar, key: Scalar) -> Scalar:
    """A multiple of 2^-53 in [0, 1)."""
    return np.float64(np.int64(draw_bits(stream, key) >> np.uint64(11))) * 2.0**-53


@kernel
def _fill_uniform(stream: np.uint64, keys: Array, out: Array) -> None:
    for i in range(len(keys)):
        out[i] = draw_uniform(stream, keys[i])


def uniforms(stream: np.uint64, keys: Array) -> Array:
    """`draw_uniform` for each integer in the one-dimensional `keys`."""
    out = np.empty(len(keys))
    _fill_uniform(stream, np.ascontiguousarray(keys, dtype=np.int64), out)
    return out
