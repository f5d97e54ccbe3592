"""Lark grammars, as Lark reads them, with llguidance's additions. `lowering.py` is the place to begin."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

from maskwright.errors import GrammarError
from maskwright.frontends.lark.lexer import lexemes
from maskwright.frontends.lark.lowering import Lowering
from maskwright.frontends.source import LONGEST_REFORMATTED, Source
from maskwright.ir.nodes import Node, Rule
from maskwright.limits import Work

__all__ = ["parse", "trace", "why_empty", "without_formatting"]


def parse(
    text: str,
    work: Work,
    *,
    start: str = "start",
    longest_match: bool | None = None,
    schema_options: Mapping[str, Any] | None = None,
) -> Node:
    lowering = Lowering(Source.of_file(text, work), longest_match, schema_options or {})
    return lowering.grammar(start, traced=False)[0]


def trace(
    text: str,
    work: Work,
    *,
    start: str = "start",
    longest_match: bool | None = None,
    schema_options: Mapping[str, Any] | None = None,
) -> tuple[Node, list[Rule]]:
    """The same language, with each rule and terminal in a `Label` whose tag is its index in the list."""
    lowering = Lowering(Source.of_file(text, work), longest_match, schema_options or {})
    return lowering.grammar(start, traced=True)


def why_empty(text: str, work: Work, *, start: str = "start", **options: Any) -> GrammarError | None:
    """The error for a grammar that has no text, if longest match may be the reason."""
    lowering = Lowering(Source.of_file(text, work), options.get("longest_match"), {})
    if not lowering.file.is_ordered:
        return None
    message = (
        "no text matches, perhaps since a terminal's longest match always takes what should follow it; "
        "separate the two, or pass longest_match=False"
    )
    return lowering.source.error(message, lowering.file.definitions[start].offset)


def without_formatting(text: str) -> list[str]:
    """A key for `text` that spacing, comments and line ends do not change. It never raises."""
    if len(text) <= LONGEST_REFORMATTED:
        with suppress(GrammarError):
            found = lexemes(Source.of_file(text, Work()))[:-1]
            return list(map(attrgetter("text"), found))
    return ["", text]
