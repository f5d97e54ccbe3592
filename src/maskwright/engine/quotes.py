"""Holds the strings that a schema marks as quotes to a text, which is known only once there is a prompt."""

from __future__ import annotations

from typing import Any

from maskwright.cache.compilation import Compilation, compilation_of
from maskwright.engine.grammar import Grammar, grammar_of
from maskwright.frontends.json_schema.keywords import QUOTE

_OPTION = "quote_from"


def has_quotes(grammar: Grammar) -> bool:
    """Whether it has a quote for which no text was given."""
    return _needs_text(compilation_of(grammar))


def quoting_from(text: str, grammar: Grammar) -> Grammar:
    """Raises `GrammarError` if the text has nothing that a required quote could be."""
    return grammar_of(_with_text(compilation_of(grammar), text))


def with_free_quotes(grammar: Grammar) -> Grammar | None:
    """For a schema: the same with any string for a quote, or `None` if it has no quote."""
    compilation = compilation_of(grammar)
    kind, source, options = compilation.recipe
    if _OPTION not in options:
        return grammar if has_quotes(grammar) else None
    options = {**compilation.recipe.front_end.with_defaults(options), _OPTION: None}
    return grammar_of(Compilation(kind, source, options, compilation.limits))


def quoted_text(grammar: Grammar) -> str:
    return str(compilation_of(grammar).recipe.options[_OPTION])


def marks_a_quote(data: Any) -> bool:
    """For a schema, or anything that holds some."""
    pending = [data]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            if item.get(QUOTE) is True:
                return True
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return False


def _needs_text(grammar: Compilation) -> bool:
    recipe = grammar.recipe
    if _OPTION not in recipe.front_end.options:
        return any(map(_needs_text, grammar.parts))
    return _OPTION not in recipe.options and marks_a_quote([recipe.source, recipe.options.get("documents")])


def _with_text(grammar: Compilation, text: str) -> Compilation:
    if not _needs_text(grammar):
        return grammar
    kind, source, options = grammar.recipe
    options = grammar.recipe.front_end.with_defaults(options)
    if grammar.parts:
        source = tuple(_with_text(part, text) for part in grammar.parts)
    else:
        options[_OPTION] = text
    return Compilation(kind, source, options, grammar.limits)
