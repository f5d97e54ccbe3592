"""Rewrites a grammar so that how it was written has no cost.

Rules are resolved from the leaves up. One that is not recursive is replaced by its body, which is shared and
not copied. In a recursive group, all but a few rules are inlined too, and those few become loops where they
can. The `Rule`s that remain are real nesting: none is left-recursive, and none matches the empty text.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from maskwright.frontends.normalise.builder import Builder
from maskwright.frontends.normalise.graph import components, cycle_breakers, postorder
from maskwright.frontends.normalise.left_corners import remove_left_recursion
from maskwright.frontends.normalise.loops import make_loops
from maskwright.ir.nodes import NOTHING, Alt, Label, Node, NonEmpty, Repeat, Rule, Seq, children

__all__ = ["normalise"]

# What a node can match at the least. A sequence has the largest of its items', and a choice the smallest.
_EMPTY, _TEXT, _NO_TEXT = range(3)
_RULE_COST = 8


class _Pass(Enum):
    AS_WRITTEN = auto()
    """Make loops of the rules as they stand, which gives the simplest ones."""
    NON_EMPTY = auto()
    """Take the empty text out of each rule first, which uncovers the left recursion that it hides."""
    FINAL = auto()
    """Only inline what is no longer recursive."""


def normalise(root: Rule, builder: Builder, hidden: Sequence[Rule] = ()) -> tuple[Node, list[Rule]]:
    """The normal form of `root`, and the recursive rules that were dropped because they can never finish.

    Bodies are made of `Seq`, `Alt`, `Repeat`, `Label` and `Rule`, over leaves that come from `builder`.
    The `hidden` rules lie inside such leaves, and have their bodies replaced.
    """
    normaliser = _Normaliser(builder)
    normaliser.resolve((root, *hidden), _Pass.AS_WRITTEN)
    for rule in hidden:
        rule.body = normaliser.result(rule)
    return normaliser.result(root), normaliser.endless


class _Outline(NamedTuple):
    """What rebuilding a node has to go through."""

    parts: list[tuple[Node, Sequence[Node]]]
    """Those that may hold a rule, from the leaves up, each with its children."""
    rules: list[Rule]
    """Once for each mention. Their bodies are not looked into."""


class _Normaliser:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.work = builder.work
        self.resolved: dict[Rule, Node] = {}
        self.endless: list[Rule] = []
        self._uses: dict[Rule, list[Rule]] = {}
        self._outlines: dict[Rule, _Outline] = {}
        self._stale: dict[Rule, dict[Node, Node]] = {}
        """The rules that were resolved to nodes with stand-ins. Few are asked for again."""

    def result(self, rule: Rule) -> Node:
        if rule in self._stale:
            node, built = self.resolved[rule], self._stale.pop(rule)
            self.resolved[rule] = self._rebuild(node, self._outline(node, built), built)
        return self.resolved.get(rule, rule)

    def resolve(self, rules: Iterable[Rule], stage: _Pass) -> None:
        for group in components(rules, self._rules_used_by):
            rule = group[0]
            if len(group) == 1 and rule not in self._uses[rule]:
                self.resolved[rule] = self._rebuild(rule.body, self._outlines[rule], {})
            else:
                self._resolve_recursive(group, stage)

    def _resolve_recursive(self, group: list[Rule], stage: _Pass) -> None:
        build, resolved = self.builder, self.resolved
        least = self._least_matches(group)
        endless = [rule for rule in group if least[rule] == _NO_TEXT]
        resolved.update(dict.fromkeys(endless, NOTHING))
        if stage is _Pass.AS_WRITTEN:
            self.endless += endless
        live = {rule: self._uses[rule] for rule in group if least[rule] != _NO_TEXT}

        # The rules that break the cycles get stand-ins, and the others are inlined into those.
        kept = {rule: Rule(rule.name, NOTHING, rule.offset) for rule in cycle_breakers(live, self.work)}
        stripped = {rule for rule in kept if least[rule] == _EMPTY and stage is not _Pass.AS_WRITTEN}
        for rule, stand_in in kept.items():
            build.adopt(stand_in, 1, is_open=stage is not _Pass.FINAL)
            resolved[rule] = build.repeat(stand_in, 0, 1) if rule in stripped else stand_in
        built: dict[Node, Node] = {}
        for start in live:
            if start not in resolved:
                for rule in postorder(start, live.__getitem__, self.work, resolved):
                    resolved[rule] = self._rebuild(rule.body, self._outlines[rule], built)
        for rule, stand_in in kept.items():
            body = self._rebuild(rule.body, self._outlines[rule], built)
            stand_in.body = build.non_empty(body) if rule in stripped else body
        if stage is _Pass.FINAL:
            return

        hides_recursion = stage is _Pass.AS_WRITTEN and any(least[rule] == _EMPTY for rule in kept)
        make_loops(list(kept.values()), build, must_loop_left=not hides_recursion)
        if not hides_recursion:
            remove_left_recursion(list(kept.values()), build)
        self.resolve(kept.values(), _Pass.NON_EMPTY if hides_recursion else _Pass.FINAL)
        built = {}
        self._stale.update(dict.fromkeys(live, built))

    def _outline(self, start: Node, done: Container[Node] = ()) -> _Outline:
        shortest, is_open = self.builder.shortest, self.builder.open
        parts: list[tuple[Node, Sequence[Node]]] = []
        rules: list[Rule] = []
        seen: set[Node] = set()
        stack: list[tuple[Node, Sequence[Node], Iterator[Node]]] = [(start, (start,), iter((start,)))]
        edges = 0
        while stack:
            for node in stack[-1][2]:
                if type(node) is Rule or (node in shortest and node not in is_open):
                    continue
                if node not in seen and node not in done:
                    seen.add(node)
                    below = children(node)
                    stack.append((node, below, iter(below)))
                    break
            else:
                node, below, _ = stack.pop()
                parts.append((node, below))
                edges += len(below)
                for child in below:
                    if type(child) is Rule:
                        rules.append(child)
        parts.pop()  # The entry that the walk began with.
        self.work.spend(len(parts) + edges)
        return _Outline(parts, rules)

    def _rules_used_by(self, rule: Rule) -> list[Rule]:
        """The unresolved rules in the body, once for each mention."""
        self.work.spend(_RULE_COST)
        shortest, is_open = self.builder.shortest, self.builder.open
        outline = self._outlines[rule] = self._outline(rule.body)
        uses = self._uses[rule] = [used for used in outline.rules if used not in shortest or used in is_open]
        return uses

    def _rebuild(self, node: Node, outline: _Outline, built: dict[Node, Node]) -> Node:
        """`node` through the builder, with each rule replaced by what it has been resolved to."""
        build = self.builder
        for rule in outline.rules:
            if rule not in built:
                built[rule] = self.result(rule)
        for part, below in outline.parts:
            if part in built:
                continue
            items = []
            for child in below:
                items.append(built.get(child, child))
            if type(part) is Seq:
                built[part] = build.seq(items)
            elif type(part) is Repeat:
                built[part] = build.repeat(items[0], part.low, part.high)
            elif type(part) is Label:
                built[part] = build.label(items[0], part.tag)
            else:
                built[part] = build.non_empty(items[0]) if type(part) is NonEmpty else build.alt(items)
        return built.get(node, node)

    def _least_matches(self, group: list[Rule]) -> dict[Node, int]:
        least = _LeastMatches(self)
        least.update(dict.fromkeys(group, _NO_TEXT))
        users: dict[Rule, list[Rule]] = {}
        for rule in group:
            for used in self._uses[rule]:
                users.setdefault(used, []).append(rule)
        pending = deque(reversed(group))
        queued = set(group)
        while pending:
            rule = pending.popleft()
            queued.remove(rule)
            found = self._least_match(rule, least)
            if found < least[rule]:
                least[rule] = found
                for user in users[rule]:
                    if user not in queued and least[user] > found:
                        queued.add(user)
                        pending.append(user)
        return least

    def _least_match(self, rule: Rule, least: dict[Node, int]) -> int:
        edges = 1
        for part, below in self._outlines[rule].parts:
            edges += len(below)
            if type(part) is Alt:
                found = _NO_TEXT
                for child in below:
                    if least[child] < found:
                        found = least[child]
            else:
                found = _TEXT if type(part) is NonEmpty else _EMPTY
                for child in below if type(part) is not Repeat or part.low else ():
                    if least[child] > found:
                        found = least[child]
            least[part] = found
        self.work.spend(3 * edges)
        return least[rule.body]


class _LeastMatches(dict[Node, int]):
    """Fills in by itself the leaves, and the rules that have been resolved."""

    def __init__(self, normaliser: _Normaliser) -> None:
        self._normaliser = normaliser

    def __missing__(self, node: Node) -> int:
        leaf = self._normaliser.result(node) if type(node) is Rule else node
        is_empty = not self._normaliser.builder.shortest[leaf]
        least = self[node] = _NO_TEXT if leaf is NOTHING else _EMPTY if is_empty else _TEXT
        return least
