"""This module implements a Bloom filter, which tells that a term is certainly absent or that it may be present."""

from collections.abc import Collection
from zlib import crc32

BITS_PER_TERM = 16
PROBES = 4
MAX_FILTER_BYTES = 256 << 10


def compute_probes(term: str) -> range:
    """Return the positions of a term's bits, before they are reduced to the size of a filter."""
    first = crc32(term.encode(errors="replace"))
    step = (first * 0x9E3779B97F4A7C15 >> 29) & 0xFFFFFFFF | 1
    return range(first, first + PROBES * step, step)


def build_filter(terms: Collection[str]) -> bytes:
    """Return a filter that holds the terms and is sized for their number."""
    size = min(len(terms) * BITS_PER_TERM // 8 + 1, MAX_FILTER_BYTES)
    return add_terms(bytes(size), terms)


def add_terms(existing: bytes, terms: Collection[str]) -> bytes:
    """Return a filter of the same size that also holds `terms`."""
    bits = bytearray(existing)
    size = len(bits) * 8
    for term in terms:
        for probe in compute_probes(term):
            bits[probe % size >> 3] |= 1 << (probe & 7)
    return bytes(bits)


def may_contain(bits: bytes, terms: list[range]) -> bool:
    """Return whether the filter may hold all the terms, each of which is given by its probes."""
    size = len(bits) * 8
    for term in terms:
        for probe in term:
            if not bits[probe % size >> 3] >> (probe & 7) & 1:
                return False
    return True
