"""Expands a Lark file's definitions and templates into a graph of `Rule`s."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from maskwright.frontends.graph import Call, run
from maskwright.frontends.lark.syntax import UNNAMED, Definition, Embedded, File, Name, TerminalPattern
from maskwright.frontends.source import Source
from maskwright.ir.nodes import NOTHING, Meet, Node, Repeat, Rule, Seq, children


class Leaves(Protocol):
    """Says what the terminals become."""

    tells_mentions_apart: bool
    """Two mentions of one terminal may become different nodes."""

    def terminal(self, definition: Definition, mention: Node) -> Node: ...

    def embedded(self, node: Node) -> Node: ...

    def choice(self, items: Sequence[Node]) -> Node: ...


class Expansion:
    """With `traced`, each named terminal is a rule too, so that it can be labelled."""

    def __init__(
        self, file: File, source: Source, leaves: Leaves, first: Definition, *, traced: bool = False
    ) -> None:
        self._file = file
        self._source = source
        self._leaves = leaves
        self._traced = traced
        self._rules: dict[tuple[Definition, tuple[Node, ...]], Rule] = {}
        self._known: dict[str | Node, Node] = {}
        """What a name or a pattern has become, if it becomes that wherever it stands."""
        self._unread: list[tuple[Rule, Definition, tuple[Node, ...]]] = []
        self.start = self._instance(first, (), first.body)
        for rule, definition, arguments in self._unread:
            bound = dict(zip(definition.parameters, arguments, strict=True)) if arguments else {}
            body = definition.body
            rule.body = self._leaf(body, definition, bound) or run(self._expand(body, definition, bound))
        self.rules = list(self._rules.values())

    def _instance(self, definition: Definition, arguments: tuple[Node, ...], mention: Node) -> Node:
        if rule := self._rules.get((definition, arguments)):
            return rule
        if definition.is_terminal:
            leaf = self._leaves.terminal(definition, mention)
            if not self._traced:
                return leaf
            return self._rules.setdefault(
                (definition, (leaf,)), Rule(definition.name, leaf, definition.offset)
            )
        self._source.work.spend(16)
        rule = self._rules[definition, arguments] = Rule(definition.name, NOTHING, definition.offset)
        self._unread.append((rule, definition, arguments))
        return rule

    def _leaf(self, expression: Node, owner: Definition, bound: Mapping[str, Node]) -> Node | None:
        """`None` if the expression has parts."""
        if type(expression) is Name and not expression.arguments:
            name = expression.name
            return bound.get(name) or self._known.get(name) or self._named(expression)
        if type(expression) is TerminalPattern:
            return self._known.get(expression.node) or self._unnamed(expression, expression.offset)
        if type(expression) is Meet:
            return self._unnamed(expression, owner.offset)
        return self._leaves.embedded(expression.node) if type(expression) is Embedded else None

    def _named(self, mention: Name) -> Node:
        definition = self._file.definitions[mention.name]
        node = self._instance(definition, (), mention)
        if not (self._leaves.tells_mentions_apart and definition.is_terminal):
            self._known[mention.name] = node
        return node

    def _unnamed(self, terminal: TerminalPattern | Meet, offset: int) -> Node:
        node = self._leaves.terminal(Definition(UNNAMED, offset, terminal), terminal)
        if type(terminal) is TerminalPattern and not self._leaves.tells_mentions_apart:
            self._known[terminal.node] = node
        return node

    def _expand(self, expression: Node, owner: Definition, bound: Mapping[str, Node]) -> Call[Node]:
        parts = expression.arguments if type(expression) is Name else children(expression)
        self._source.work.spend(3 * len(parts))
        items = []
        for part in parts:
            items.append(self._leaf(part, owner, bound) or (yield self._expand(part, owner, bound)))
        if type(expression) is Name:
            if expression.name in bound:
                message = "a parameter cannot take arguments; name the template"
                raise self._source.error(message, expression.offset)
            return self._instance(self._file.definitions[expression.name], tuple(items), expression)
        if type(expression) is Repeat:
            return Repeat(items[0], expression.low, expression.high)
        return Seq(items) if type(expression) is Seq else self._leaves.choice(items)
