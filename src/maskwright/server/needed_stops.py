"""Tells when no valid output is free of stop strings, so that the decoder need not try to avoid them.

That try would fail only after all its rewinds, each of which costs forward passes. The answer here errs only
towards "not needed", which costs that time and changes no output.
"""

from __future__ import annotations

from collections.abc import Collection

from maskwright.cache.compilation import compilation_of
from maskwright.cache.deferral import SMALL_STEPS
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.observer import Observer
from maskwright.ir import nodes
from maskwright.ir.combine import holding
from maskwright.limits import Overrun, Trial, Work


def needs_a_stop_string(grammar: Grammar, stops: Collection[str]) -> bool:
    """True only if every valid output holds one of `stops`."""
    compilation = compilation_of(grammar)
    recipe = compilation.recipe
    if not stops or recipe.front_end.has_parts:
        return False
    try:
        # This builds the grammar again, under the server's GIL, so a large one is not worth it.
        with Trial(compilation.limits, SMALL_STEPS) as work:
            root = recipe.front_end.build(recipe.source, recipe.options, work, Observer())
            return _Needs(stops, work).in_every_text(root)
    except (Overrun, LimitError, RecursionError):
        return False


class _Needs:
    def __init__(self, stops: Collection[str], work: Work) -> None:
        self._work = work
        self._stops = frozenset(stops)
        self._known: dict[nodes.Node, bool] = {}

    def in_every_text(self, node: nodes.Node) -> bool:
        if node not in self._known:
            self._known[node] = False  # The safe answer for a rule that refers to itself.
            self._known[node] = self._work_out(node)
        return self._known[node]

    def _work_out(self, node: nodes.Node) -> bool:
        match node:
            case nodes.Words(texts):
                return all(any(stop in text for stop in self._stops) for text in texts)
            case nodes.Chars(ranges):
                return all(chr(code) in self._stops for low, high in ranges for code in range(low, high + 1))
            case nodes.Seq(items) | nodes.Meet(items):
                return any(map(self.in_every_text, items))
            case nodes.Alt(items):
                return all(map(self.in_every_text, items))
            case nodes.Repeat(body, low):
                return low > 0 and self.in_every_text(body)
            case nodes.Rule(body=body) | nodes.NonEmpty(body) | nodes.Scope(body):
                return self.in_every_text(body)
            case nodes.JsonString():
                return '"' in self._stops
            case nodes.JsonObject(marks, colon, members, low=low):
                values = [member.value for member in members if member.required]
                return self._in_collection(marks, max(low, len(values)), [colon, *values])
            case nodes.DistinctArray(marks, low=low):
                return self._in_collection(marks, low, [])
            case nodes.Compiled():
                return self._ask_the_core(node)
        return False

    def _ask_the_core(self, node: nodes.Compiled) -> bool:
        """A flattened part, such as JSON's punctuation, cannot be looked into from here."""
        without_stops = nodes.Meet([node], [holding(nodes.Words(sorted(self._stops)))])
        try:
            return load_counted(without_stops, self._work).is_empty
        except LimitError:
            raise
        except GrammarError:  # The part is not regular, so the core cannot take texts out of it.
            return False

    def _in_collection(self, marks: nodes.Punctuation, fewest: int, inside: list[nodes.Node]) -> bool:
        """`inside` are parts of every such collection that is not empty."""
        parts = [marks.open, marks.close, *inside, *([marks.separator] if fewest > 1 else [])]
        return any(map(self.in_every_text, parts)) and (fewest > 0 or self.in_every_text(marks.empty))
