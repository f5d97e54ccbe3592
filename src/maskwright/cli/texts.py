"""Reads the file of `check --texts`: texts that a constraint must accept, and texts that it must reject."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from maskwright.cache.compilation import Compilation
from maskwright.cli import files
from maskwright.errors import GrammarError
from maskwright.frontends import exact_json
from maskwright.frontends.source import quote, suggestion

_LISTS = ("accept", "reject")


class Case(NamedTuple):
    place: str
    """Such as `accept 2`, counted from 1."""
    text: str
    should_match: bool


def read_cases(path: str, grammar: Compilation) -> list[Case]:
    with files.blaming(path):
        return list(_cases(files.read_data(path, grammar.limits), grammar))


def _cases(data: Any, grammar: Compilation) -> Iterator[Case]:
    if not isinstance(data, dict):
        raise GrammarError('expected two lists of texts, as in {"accept": ["yes"], "reject": ["maybe"]}')
    for name, entries in data.items():
        if name not in _LISTS:
            advice = suggestion(name, _LISTS) or "the lists are `accept` and `reject`"
            raise GrammarError(f"there is no list {quote(name)}; {advice}")
        if not isinstance(entries, list | None):
            raise GrammarError(f"`{name}` must be a list; in YAML, begin each text's line with `- `")
        for number, entry in enumerate(entries or (), 1):
            place = f"{name} {number}"
            yield Case(place, _text(entry, place, grammar), name == "accept")
    if not any(data.values()):
        raise GrammarError("the file holds no text, so nothing would be checked")


def _text(entry: Any, place: str, grammar: Compilation) -> str:
    if isinstance(entry, str):
        return entry
    recipe = grammar.recipe
    whole = recipe.front_end.whole_schema(recipe.source, recipe.options)
    if whole is None or entry is None:
        # YAML reads 007 as 7, and an empty entry as null, so the text that was meant is not known.
        raise GrammarError(f"{place} is not a string; put it in quotes")
    if "whitespace_pattern" in whole.options:
        raise GrammarError(f"{place} is not a string, so its whitespace is not known; put it in quotes")
    return _json_text(entry, whole.options.get("whitespace", "flexible"))


def _json_text(value: Any, whitespace: str | int) -> str:
    """A document with the whitespace that the constraint asks for."""
    separators = (",", ":") if whitespace == "compact" else None
    indent = whitespace if isinstance(whitespace, int) else None
    return exact_json.dumps(value, ensure_ascii=False, separators=separators, indent=indent)
