"""Regular sets of strings, from `pattern` and `format`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from maskwright.frontends import regex
from maskwright.frontends.json_schema.formats import format_nodes
from maskwright.ir.nodes import Compiled, Node
from maskwright.ir.program import load
from maskwright.ir.table import flatten
from maskwright.limits import Limits, Work

if TYPE_CHECKING:
    from maskwright._core import Program

_CACHE_ENTRIES = 512
_CACHE_ENTRY_BYTES = 8192
_LOAD_WORK = 100

# Each entry keeps the work that it took, so that a hit passes and fails the same limits as a miss.
_parsed: dict[tuple[str, Limits], tuple[Compiled, int]] = {}


def load_counted(node: Node, work: Work) -> Program:
    """Hand a node to the core to ask a question about it."""
    compiled = flatten(node)
    work.spend(_LOAD_WORK + 4 * compiled.count)
    program = load(compiled, work.limits)
    work.spend(program.memory_bytes // 256)
    return program


class Pattern:
    """A set of strings that holds `inner` and lies within `outer`. The two differ for some formats."""

    __slots__ = ("_programs", "_work", "inner", "outer")

    def __init__(self, inner: Node, outer: Node, work: Work) -> None:
        self.inner = inner
        self.outer = outer
        self._work = work
        self._programs: dict[Node, Program] = {}

    def matches(self, text: str, surely: bool = True) -> bool:
        node = self.inner if surely else self.outer
        program = self._programs.get(node)
        if program is None:
            program = self._programs[node] = load_counted(node, self._work)
        self._work.spend(2 + len(text) // 4)
        return program.matches(text.encode("utf-8", "surrogatepass"))


class Patterns:
    """The patterns of one compile, one object for each source."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._patterns: dict[str, Pattern] = {}
        self._formats: dict[str, Pattern] = {}

    def of_regex(self, source: str) -> Pattern:
        if source not in self._patterns:
            node = self._parse(source)
            self._patterns[source] = Pattern(node, node, self._work)
        return self._patterns[source]

    def of_format(self, name: str) -> Pattern | None:
        if name not in self._formats:
            nodes = format_nodes(name)
            if nodes is None:
                return None
            self._formats[name] = Pattern(*nodes, self._work)
        return self._formats[name]

    def _parse(self, source: str) -> Node:
        work = self._work
        key = (source, work.limits)
        entry = _parsed.get(key)
        if entry is not None:
            work.spend(entry[1])
            return entry[0]
        before = work.left
        node = flatten(regex.parse(source, work, dialect="ecma", search=True))
        if len(source) + len(node.table) <= _CACHE_ENTRY_BYTES:
            if len(_parsed) >= _CACHE_ENTRIES:
                _parsed.clear()
            _parsed[key] = (node, before - work.left)
        return node
