"""Regular sets of strings, from `pattern` and `format`."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from maskwright.errors import GrammarError
from maskwright.frontends import quoting, regex, substrings, text_formats
from maskwright.frontends.json_schema import pydantic_formats
from maskwright.frontends.json_schema.formats import format_nodes
from maskwright.ir.nodes import ANY_TEXT, Compiled, Meet, Node, Words
from maskwright.ir.program import load
from maskwright.ir.table import flatten
from maskwright.limits import Limits, Work

if TYPE_CHECKING:
    from maskwright._core import Program

_CACHE_ENTRIES = 512
_CACHE_ENTRY_BYTES = 8192
_LOAD_WORK = 100
_WORD = r"[A-Za-z0-9_ :/@#=,-]*"
_ONLY_WORDS = re.compile(rf"\^(?:({_WORD})|\((?:\?:)?({_WORD}(?:\|{_WORD})*)\))\$")
_MAY_UNDO_PREFIX = re.compile(r"\||\(\?[^:]")
_PREFIX = re.compile(rf"\^({_WORD})(?![?*{{])")
_DIALECT = re.compile(rf"\(\?#({'|'.join(regex.ENGINES)})\)")

# Each entry keeps the work that it took, so that a hit passes and fails the same limits as a miss.
_parsed: dict[tuple[str, Limits], tuple[Compiled, int]] = {}


def load_counted(node: Node, work: Work) -> Program:
    """Hand a node to the core to ask a question about it."""
    compiled = flatten(node)
    work.spend(_LOAD_WORK + 8 * compiled.count)
    program = load(compiled, work.limits)
    work.spend(program.memory_bytes // 256)
    return program


def in_dialect(engine: str, source: str) -> str:
    """A `pattern` that is read as one of `regex.ENGINES` reads it. No ECMA-262 pattern begins so."""
    return f"(?#{engine}){source}"


def as_written(source: str) -> str:
    """A `pattern` without the mark of its dialect, to be shown."""
    return source[mark.end() :] if (mark := _DIALECT.match(source)) else source


class Pattern:
    """A set of strings that holds `inner` and lies within `outer`. The two differ for some formats."""

    __slots__ = ("_programs", "_work", "inner", "is_recursive", "outer", "prefix", "words")

    def __init__(self, inner: Node, outer: Node, work: Work) -> None:
        self.inner = inner
        self.outer = outer
        self.is_recursive = False
        """Whether `inner` is a grammar that is not regular, and so cannot be intersected with anything."""
        self.words: Collection[str] | None = None
        """All of its strings, where the pattern plainly lists them."""
        self.prefix = ""
        """What they all plainly start with."""
        self._work = work
        self._programs: dict[Node, Program] = {}

    def matches(self, text: str, surely: bool = True) -> bool:
        if self.words is not None or not text.startswith(self.prefix):
            return text in (self.words or ())
        node = self.inner if surely else self.outer
        program = self._programs.get(node)
        if program is None:
            program = self._programs[node] = load_counted(node, self._work)
        self._work.spend(2 + len(text) // 4)
        return program.matches(text.encode("utf-8", "surrogatepass"))

    def may_meet(self, other: Pattern) -> bool:
        """A quick test. `False` means that no string is in both."""
        listed, tested = (self, other) if self.words is not None else (other, self)
        if listed.words is not None:
            return any(tested.matches(word, surely=False) for word in listed.words)
        return self.prefix.startswith(other.prefix) or other.prefix.startswith(self.prefix)


class Patterns:
    """The patterns of one compile, one object for each source."""

    def __init__(self, work: Work, *, cap_digits: bool = False, quote_from: str | None = None) -> None:
        self._quote_from = quote_from
        self._work = work
        self._cap_digits = cap_digits
        self._patterns: dict[str, Pattern] = {}
        self._formats: dict[str, Pattern] = {}
        self._emptiness: dict[frozenset[Pattern], bool] = {}

    @cached_property
    def quotes(self) -> Pattern | None:
        """The pieces of the text to quote from, if there is one."""
        if self._quote_from is None:
            return None
        node = substrings.parse(self._quote_from, self._work, unit="char")
        return Pattern(node, node, self._work)

    def of_regex(self, source: str) -> Pattern:
        pattern = self._patterns.get(source)
        if pattern is None:
            self._work.spend(5 + len(source) // 8)
            listed = _ONLY_WORDS.fullmatch(source)
            words = dict.fromkeys((listed[1] or listed[2] or "").split("|")) if listed else None
            node = self._parse(source) if words is None else Words(tuple(words))
            pattern = self._patterns[source] = Pattern(node, node, self._work)
            pattern.words = words
            if words is None and not _MAY_UNDO_PREFIX.search(source) and (start := _PREFIX.match(source)):
                pattern.prefix = start[1]
        return pattern

    def is_empty(self, patterns: tuple[Pattern, ...]) -> bool:
        """Whether no string is in all of two or more patterns."""
        key = frozenset(patterns)
        if key not in self._emptiness:
            node = Meet([pattern.outer for pattern in patterns])
            is_apart = not patterns[0].may_meet(patterns[-1])
            self._emptiness[key] = is_apart or load_counted(node, self._work).is_empty
        return self._emptiness[key]

    def of_format(self, name: str) -> Pattern | None:
        if name not in self._formats:
            if (grammar := text_formats.grammar_of(name)) and grammar.syntax in text_formats.READERS:
                return self._formats.setdefault(name, self._of_grammar(grammar))
            own = self._own_format(name)
            nodes = format_nodes(name, cap_digits=self._cap_digits) if own is None else (own, own)
            if nodes is None:
                return None
            self._formats[name] = Pattern(*nodes, self._work)
        return self._formats[name]

    def _of_grammar(self, grammar: text_formats.TextGrammar) -> Pattern:
        node = quoting.without_markup(
            text_formats.READERS[grammar.syntax](grammar.definition, self._work), ()
        )
        is_regular = quoting.is_regular_text(node)
        pattern = Pattern(node, node if is_regular else ANY_TEXT, self._work)
        pattern.is_recursive = not is_regular
        return pattern

    def _own_format(self, name: str) -> Node | None:
        """The strings of a format that Maskwright itself writes into schemas."""
        if pydantic_formats.kind_of(name):
            node = pydantic_formats.node_of(name)
            self._work.spend(_LOAD_WORK + 16 * (node.count + len(name)))
            return node
        if (grammar := text_formats.grammar_of(name)) is None:
            return None
        if grammar.syntax != "regex":
            message = "a custom tool's Lark grammar can be enforced only in a structural tag or a tool list"
            raise GrammarError(message, keyword="format")
        return flatten(regex.parse(grammar.definition, self._work))

    def _parse(self, source: str) -> Node:
        work = self._work
        key = (source, work.limits)
        entry = _parsed.get(key)
        if entry is not None:
            work.spend(entry[1])
            return entry[0]
        before = work.left
        if mark := _DIALECT.match(source):
            node = flatten(regex.search_as(mark[1], as_written(source), work))
        else:
            node = flatten(regex.parse(source, work, dialect="ecma", search=True))
        if len(source) + len(node.table) <= _CACHE_ENTRY_BYTES:
            if len(_parsed) >= _CACHE_ENTRIES:
                _parsed.clear()
            _parsed[key] = (node, before - work.left)
        return node
