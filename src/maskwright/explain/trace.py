"""Compiles a grammar again, with a label on each rule and each JSON value that has a schema of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from maskwright import _core
from maskwright.cache.compilation import Compilation
from maskwright.errors import GrammarError
from maskwright.explain.violation import OpenRule
from maskwright.frontends.observer import SchemaUse
from maskwright.frontends.source import clean
from maskwright.ir.nodes import Label, Node, Rule, children
from maskwright.ir.program import load
from maskwright.limits import Work

Place = OpenRule | SchemaUse

_STATE_BYTES = 2**20


@dataclass(frozen=True)
class Trace:
    program: _core.Program
    places: list[Place]
    """What each label's tag stands for."""


_traces: WeakKeyDictionary[Compilation, Trace | None] = WeakKeyDictionary()


def trace_of(grammar: Compilation) -> Trace | None:
    """The labelled copy of `grammar`, kept for as long as it lives. `None` if there is nothing to label."""
    if grammar not in _traces:
        labeller = _PlaceLabeller(Work(grammar.limits))
        try:
            node = labeller.build(grammar)
            trace = (
                Trace(load(node, grammar.limits, _STATE_BYTES), labeller.places) if labeller.places else None
            )
        except (GrammarError, RecursionError):
            trace = None  # Labels can take a grammar past its limits. The explanation then has no places.
        _traces[grammar] = trace
    return _traces[grammar]


class _PlaceLabeller:
    def __init__(self, work: Work) -> None:
        self.places: list[Place] = []
        self._work = work
        self._built: dict[Compilation, Node] = {}

    def build(self, grammar: Compilation) -> Node:
        if grammar not in self._built:
            self._built[grammar] = self._build(grammar)
        return self._built[grammar]

    def _build(self, grammar: Compilation) -> Node:
        front_end, (_, source, options) = grammar.recipe.front_end, grammar.recipe
        if whole := front_end.whole_schema(source, options):
            return self.schema(grammar.product.node, whole)
        if front_end.has_parts:
            source = [self.build(part) for part in grammar.parts]
        return front_end.build_labelled(source, options, self._work, self) or grammar.product.node

    def schema(self, node: Node, use: SchemaUse) -> Node:
        self.places.append(use)
        return Label(node, len(self.places) - 1)

    def rules(self, node: Node, text: str, rules: Sequence[Rule]) -> Node:
        _shift_tags(node, len(self.places))
        self.places += _open_rules(clean(text), [(rule.name, rule.offset) for rule in rules])
        return node


def _shift_tags(root: Node, by: int) -> None:
    """Each front end numbers its labels from 0. These nodes are new, so nothing else sees them change."""
    seen, pending = {root}, [root] if by else []
    while pending:
        node = pending.pop()
        if isinstance(node, Label):
            node.tag += by
        fresh = set(children(node)) - seen
        seen |= fresh
        pending += fresh


def _open_rules(source: str, rules: list[tuple[str, int | None]]) -> list[OpenRule]:
    lines = source.split("\n")
    line_at: dict[int | None, int] = {}
    line = previous = 0
    for offset in sorted({offset for _, offset in rules if offset is not None}):
        line += source.count("\n", previous, offset)
        line_at[offset], previous = line, offset
    return [
        OpenRule(name, None, "")
        if at is None
        else OpenRule(name, line_at[at] + 1, lines[line_at[at]].strip())
        for name, at in rules
    ]
