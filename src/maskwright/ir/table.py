"""The IR as the table that the core reads. `native/table/table.hpp` describes its records.

A table can be pasted into another unchanged.
"""

from __future__ import annotations

from enum import IntEnum

from maskwright import _core
from maskwright._core import Prelude
from maskwright.ir.nodes import Compiled, Node

__all__ = ["UNBOUNDED", "Op", "Prelude", "flatten"]

UNBOUNDED = 0xFFFFFFFF


class Op(IntEnum):
    """The operation of a record. Saved grammars hold these values, so they never change."""

    RULE = 0
    CHARS = 1
    WORDS = 2
    SEQ = 3
    ALT = 4
    REPEAT = 5
    NON_EMPTY = 6
    MEET = 7
    LOOK = 8
    SCOPE = 9
    MULTIPLE = 10
    JSON_STRING = 11
    JSON_OBJECT = 12
    DISTINCT_ARRAY = 13
    LABEL = 14
    TOKEN = 15
    IF_SPECIAL = 16
    TOKEN_CAP = 17
    SUBSTRINGS = 18
    LEXED = 19
    SPACED = 20
    LEXEME = 21
    LINE_END = 22
    BLOCK = 23


def flatten(root: Node, prelude: Prelude | None = None) -> Compiled:
    return root if isinstance(root, Compiled) else Compiled(*_core.flatten(root, prelude))
