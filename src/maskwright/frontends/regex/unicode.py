"""Unicode classes and case folding, each worked out on first use."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left, bisect_right
from codecs import utf_32_le_decode
from functools import cache, lru_cache

from maskwright.ir import charset
from maskwright.ir.charset import Ranges
from maskwright.ir.nodes import MAX_CODE_POINT

# No later plane has a letter, a digit or a space, and no later code point has a case.
_END_OF_LETTERS = 0x40000
_END_OF_CASES = 0x1F000
# These few have long been the same. Listing them saves a search on the first compile.
WHITE_SPACE = charset.merge(
    (
        *charset.of(" \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"),
        (0x2000, 0x200A),
    )
)
_PYTHON_SPACES = charset.merge((*WHITE_SPACE, (0x1C, 0x1F)))
# The Kelvin sign and the long s. With these known, an ASCII pattern does not need the whole table.
_FOLDED_INTO_ASCII = ((ord("k"), 0x212A), (ord("s"), 0x17F))


@cache
def shorthand(letter: str) -> Ranges:
    """What `\\d`, `\\s` or `\\w` means to Python's `re`."""
    if letter == "s":
        return _PYTHON_SPACES
    runs = re.finditer(rf"\{letter}+", _characters_below(_END_OF_LETTERS))
    return tuple((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=256)
def named_class(escape: str) -> Ranges | None:
    """The members of a class such as `\\p{Greek}` or `[[:alpha:]]`, or `None` if there is no such class."""
    import regex

    try:
        pattern = regex.compile(escape + "+", cache_pattern=False)
    except (regex.error, ValueError, OverflowError):
        return None
    return tuple(
        (run.start(), run.end() - 1) for run in pattern.finditer(_characters_below(MAX_CODE_POINT + 1))
    )


@lru_cache(maxsize=256)
def recent_members(escape: str) -> Ranges:
    """The members of a named class that are newer than the interpreter's version of Unicode."""
    codes = (code for low, high in named_class(escape) or () for code in range(low, high + 1))
    return charset.of(char for char in map(chr, codes) if unicodedata.category(char) == "Cn")


def other_cases(ranges: Ranges, *, ascii_only: bool) -> list[int]:
    """Every code point that simple case folding equates with a cased member of `ranges`."""
    within_ascii = not ranges or ranges[-1][1] < 0x80
    codes, groups = _case_groups(0x80 if ascii_only or within_ascii else _END_OF_CASES)
    found: list[int] = []
    for low, high in ranges:
        for group in groups[bisect_left(codes, low) : bisect_right(codes, high)]:
            found += group
    if within_ascii and not ascii_only:
        found += [other for code, other in _FOLDED_INTO_ASCII if code in found]
    return found


@cache
def _case_groups(end: int) -> tuple[list[int], list[list[int]]]:
    """The cased code points in order, and beside each one all those that fold to the same."""
    characters = _characters_below(end)
    by_fold: dict[str, list[int]] = {}
    for start in range(0, end, 64):
        block = characters[start : start + 64]
        if block.lower() != block.upper():
            for char in block:
                by_fold.setdefault(char.casefold(), []).append(ord(char))
    pairs = sorted((code, group) for group in by_fold.values() if len(group) > 1 for code in group)
    return [code for code, _ in pairs], [group for _, group in pairs]


def _characters_below(end: int) -> str:
    import numpy as np

    codes = np.arange(end, dtype="<u4")
    # Surrogates never match, and a noncharacter in their place is far quicker to decode.
    codes[0xD800:0xE000] = 0xFFFF
    return utf_32_le_decode(codes.data)[0]


ASCII_SHORTHANDS = {
    "d": ((0x30, 0x39),),
    "s": charset.of(" \t\n\r\f\v"),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
}
ECMA_LINE_ENDS = charset.of("\n\r\u2028\u2029")
ECMA_SHORTHANDS = ASCII_SHORTHANDS | {
    "s": charset.merge(
        (*charset.of(" \t\f\v\xa0\u1680\u202f\u205f\u3000\ufeff"), *ECMA_LINE_ENDS, (0x2000, 0x200A))
    )
}
