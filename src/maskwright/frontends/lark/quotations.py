"""Reads `%regex { ... }`, all of whose forms are quotations from a given text."""

from __future__ import annotations

import json

from maskwright.frontends import substrings
from maskwright.frontends.lark.lexer import LarkLexeme
from maskwright.frontends.source import Source
from maskwright.ir.nodes import Node

_FORMS = (
    "`%regex` takes one key: `substring_words` or `substring_chars` with a string, "
    "or `substring_chunks` with a list of strings"
)


def read_quotation(braces: LarkLexeme, source: Source) -> Node:
    try:
        # Pairs, so that a key that is given twice is seen. A pasted text may keep its line breaks.
        fields = json.loads(braces.text, object_pairs_hook=tuple, strict=False)
    except json.JSONDecodeError as error:
        raise source.error(f"this is not valid JSON: {error.msg}", braces.offset + error.pos) from None
    except (RecursionError, ValueError):  # Deep lists, or a number of thousands of digits.
        fields = ()
    match fields:
        case (("substring_words", str(text)),):
            return substrings.runs_of(substrings.words_of(text, source.work), source.work)
        case (("substring_chars", str(text)),):
            return substrings.runs_of(text, source.work)
        case (("substring_chunks", list(chunks)),) if all(type(chunk) is str for chunk in chunks):
            return substrings.runs_of(chunks, source.work)
    raise source.error(_FORMS, braces.offset)
