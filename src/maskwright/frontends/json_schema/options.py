"""The options of a JSON Schema constraint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from maskwright.errors import GrammarError

_MAX_INDENT = 16


@dataclass(kw_only=True, slots=True)
class Options:
    """Each is described in docs/json-schema.md."""

    property_order: str = "declared"
    whitespace: str | int = "flexible"
    whitespace_pattern: str | None = None
    extra_keys: bool = True
    max_digits: int | None = None
    max_string_length: int | None = None
    max_items: int | None = None
    lenient: bool = False
    documents: Mapping[str, object] | None = None
    excludes: tuple[str, ...] = ()
    """Texts that no string or key may contain. Tool-call formats set it; it is not a public option."""
    markup: str | None = None
    """The same, as one of our own regular expressions: what ends a value for a parser of XML arguments."""

    def check(self) -> None:
        self._expect("property_order", self.property_order in ("declared", "any"), '"declared" or "any"')
        is_indent = type(self.whitespace) is int and 0 <= self.whitespace <= _MAX_INDENT
        expected = f'"flexible", "compact" or an indent from 0 to {_MAX_INDENT}'
        self._expect("whitespace", is_indent or self.whitespace in ("flexible", "compact"), expected)
        if self.whitespace_pattern is not None:
            self._expect(
                "whitespace_pattern", isinstance(self.whitespace_pattern, str), "a regular expression"
            )
            self._expect("whitespace", self.whitespace == "flexible", "left out beside whitespace_pattern")
        for name in ("extra_keys", "lenient"):
            self._expect(name, isinstance(getattr(self, name), bool), "True or False")
        for name, least in (("max_digits", 1), ("max_string_length", 0), ("max_items", 0)):
            cap = getattr(self, name)
            self._expect(name, cap is None or (type(cap) is int and cap >= least), f"an integer from {least}")
        documents = {} if self.documents is None else self.documents
        is_map = isinstance(documents, Mapping) and all(isinstance(uri, str) for uri in documents)
        self._expect("documents", is_map, "a mapping from URIs to schemas")

    def _expect(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise GrammarError(f"the option {name} must be {expected}")
