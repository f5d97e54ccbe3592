"""The pieces of JSON's own syntax that several front ends write."""

from maskwright.ir.nodes import MAX_CODE_POINT, Chars, Repeat

WHITESPACE = Chars(((0x09, 0x0A), (0x0D, 0x0D), (0x20, 0x20)))
MAX_GAP = 64
GAP = Repeat(WHITESPACE, 0, MAX_GAP)
"""Whitespace between two parts of an output, bounded so that a model cannot loop in it."""
UNESCAPED = ((0x20, 0x21), (0x23, 0x5B), (0x5D, MAX_CODE_POINT))
"""The characters that stand for themselves in a string."""
