"""Sets of code points, as the sorted, disjoint, inclusive ranges that `Chars` holds."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from maskwright.ir.nodes import MAX_CODE_POINT

Range = tuple[int, int]
Ranges = tuple[Range, ...]


def merge(ranges: Iterable[Range]) -> Ranges:
    """The union of ranges that may overlap and come in any order."""
    merged: list[Range] = []
    end = -2
    for low, high in sorted(ranges):
        if low > end + 1:
            merged.append((low, high))
            end = high
        elif high > end:
            merged[-1] = (merged[-1][0], high)
            end = high
    return tuple(merged)


def of(characters: Iterable[str]) -> Ranges:
    return merge((code, code) for code in map(ord, characters))


def complement(ranges: Iterable[Range]) -> Ranges:
    gaps = []
    start = 0
    for low, high in ranges:
        if low > start:
            gaps.append((start, low - 1))
        start = high + 1
    if start <= MAX_CODE_POINT:
        gaps.append((start, MAX_CODE_POINT))
    return tuple(gaps)


def covers(ranges: Sequence[Range], low: int, high: int) -> bool:
    """Whether the merged `ranges` hold every code point from `low` to `high`."""
    index = bisect_right(ranges, (low, MAX_CODE_POINT))
    return index > 0 and ranges[index - 1][1] >= high
