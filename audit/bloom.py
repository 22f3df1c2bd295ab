"""A Bloom filter: it says that a term is certainly absent, or may be there."""

from collections.abc import Collection
from zlib import crc32

BITS_PER_TERM, PROBES = 16, 4
MAX_FILTER_BYTES = 256 << 10


def compute_probes(term: str) -> range:
    first = crc32(term.encode(errors="replace"))
    step = (first * 0x9E3779B97F4A7C15 >> 29) & 0xFFFFFFFF | 1
    return range(first, first + PROBES * step, step)


def build_filter(terms: Collection[str]) -> bytes:
    return add_terms(bytes(min(len(terms) * BITS_PER_TERM // 8 + 1, MAX_FILTER_BYTES)), terms)


def add_terms(existing: bytes, terms: Collection[str]) -> bytes:
    """Return a filter of the same size that also holds `terms`."""
    bits = bytearray(existing)
    size = len(bits) * 8
    for term in terms:
        for probe in compute_probes(term):
            bits[probe % size >> 3] |= 1 << (probe & 7)
    return bytes(bits)


def may_contain(bits: bytes, terms: list[range]) -> bool:
    size = len(bits) * 8
    for term in terms:
        for probe in term:
            if not bits[probe % size >> 3] >> (probe & 7) & 1:
                return False
    return True
