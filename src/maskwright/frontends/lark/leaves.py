"""What terminals become: parts of the context-free grammar, or the lexemes of a lexer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from maskwright.frontends.builder import Builder
from maskwright.frontends.lark.syntax import Definition
from maskwright.frontends.lark.terminals import Terminals
from maskwright.frontends.lark.triggers import Triggers
from maskwright.ir.nodes import ANY_TEXT, EMPTY_TEXT, NOTHING, Alt, Lexed, Lexeme, Node, NonEmpty, Seq, Spaced

Meaning = Callable[[Definition], Node]
"""The pattern of a terminal, before any trigger outranks it."""


class PlainLeaves:
    """A terminal is its texts, followed by ignored text, and may end wherever it matches."""

    def __init__(
        self, builder: Builder, meaning: Meaning, triggers: Triggers, ignored: Sequence[Node]
    ) -> None:
        self._meaning = meaning
        self._triggers = triggers
        self.tells_mentions_apart = triggers.any_outranked
        self.opening = self._gap = builder.repeat(builder.alt(ignored))
        self._with_gap: dict[Node, Node] = {}
        self._without_gap: dict[Node, Node] = {}

    def terminal(self, definition: Definition, mention: Node) -> Node:
        return self.embedded(self._triggers.outrank(self._meaning(definition), definition, mention))

    def embedded(self, node: Node) -> Node:
        if self._gap is EMPTY_TEXT:
            return node
        if node not in self._with_gap:
            self._with_gap[node] = Seq((node, self._gap))
            self._without_gap[self._with_gap[node]] = node
        return self._with_gap[node]

    def choice(self, items: Sequence[Node]) -> Node:
        # One gap after a choice of terminals lets them merge into one class or one trie.
        terminals = [self._without_gap[item] for item in items if item in self._without_gap]
        others = [item for item in items if item not in self._without_gap]
        return Alt([self.embedded(Alt(terminals)), *others] if terminals else others)

    def whole(self, body: Node) -> Node:
        return body


class Lexemes:
    """Makes the leaves of a `Lexed`, each only once, for the rules that `builder` normalises."""

    def __init__(self, builder: Builder, terminals: Terminals, *, anywhere: bool) -> None:
        self.builder = builder
        self._terminals = terminals
        self._anywhere = anywhere
        self._lexemes: dict[tuple[Node, Node, bool], Lexeme] = {}
        self._spaced: dict[tuple[Node, tuple[Lexeme, ...]], Node] = {}

    def lexeme(self, pattern: Node, only: Node = ANY_TEXT, *, anywhere: bool = False) -> Lexeme:
        key = (pattern, only, anywhere or self._anywhere)
        return self._lexemes.get(key) or self._lexemes.setdefault(key, Lexeme(*key))

    def spaced(self, body: Node, gap: tuple[Lexeme, ...]) -> Node:
        if (body, gap) not in self._spaced:
            self._spaced[body, gap] = self.builder.adopt(Spaced(body, gap), 1)
        return self._spaced[body, gap]

    def terminal(
        self, pattern: Node, gap: tuple[Lexeme, ...], only: Node = ANY_TEXT, *, anywhere: bool = False
    ) -> Node:
        if pattern is NOTHING or pattern is EMPTY_TEXT:
            return pattern
        shape = self._terminals.order.shape(pattern)
        if shape.stands_apart:
            return self.embedded(pattern, gap)
        leaf = self.spaced(self.lexeme(pattern, only, anywhere=anywhere), gap)
        return leaf if shape.shortest else self.builder.repeat(leaf, 0, 1)

    def embedded(self, node: Node, gap: tuple[Lexeme, ...]) -> Node:
        if self._terminals.builder.shortest.get(node) or self.builder.shortest.get(node):
            return self.spaced(node, gap)
        return self.builder.repeat(self.spaced(NonEmpty(node), gap), 0, 1)


class LexedLeaves:
    """Any terminal may be tried where the rules allow it, as by Lark's default, its dynamic lexer."""

    def __init__(
        self, lexemes: Lexemes, terminals: Terminals, triggers: Triggers, ignored: Sequence[Node]
    ) -> None:
        self._lexemes = lexemes
        self._terminals = terminals
        self._triggers = triggers
        self.tells_mentions_apart = triggers.any_outranked
        self._gap = tuple(map(lexemes.lexeme, ignored))
        self.opening = lexemes.spaced(EMPTY_TEXT, self._gap)
        self._leaves: dict[Node, Node] = {}
        self._fixed: dict[Node, Node] = {}

    def terminal(self, definition: Definition, mention: Node) -> Node:
        pattern = self._triggers.outrank(self._terminals.pattern(definition), definition, mention)
        if pattern not in self._leaves:
            leaf = self._leaves[pattern] = self._lexemes.terminal(pattern, self._gap)
            shape = self._terminals.order.shape(pattern)
            if shape.shortest == shape.longest > 0 and not shape.looks_around:
                self._fixed[leaf] = pattern
        return self._leaves[pattern]

    def embedded(self, node: Node) -> Node:
        return self._lexemes.embedded(node, self._gap)

    def choice(self, items: Sequence[Node]) -> Node:
        # A terminal of one length cannot be outdone by a longer match, so a choice of them is one lexeme.
        fixed = [self._fixed[item] for item in items if item in self._fixed]
        if len(fixed) < 2:
            return Alt(items)
        pooled = self._lexemes.lexeme(self._terminals.builder.alt(fixed), anywhere=True)
        return Alt([self._lexemes.spaced(pooled, self._gap), *[i for i in items if i not in self._fixed]])

    def whole(self, body: Node) -> Node:
        return Lexed(body)
