"""Terminals as Lark's contextual lexer reads them, which is the one that an `Indenter` works with.

Of the terminals that the parser can take next, and the ignored ones, that lexer tries each in a fixed order
and takes the first that matches. A literal that some pattern matches whole, as a name does a keyword, is not
tried at all: the pattern is, and its match becomes the literal if the two texts are equal.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from maskwright import _core
from maskwright.frontends.lark.syntax import UNNAMED, Definition, File, Name, TerminalPattern
from maskwright.frontends.lark.terminals import Terminals
from maskwright.ir.nodes import ANY_TEXT, Node, Seq
from maskwright.ir.program import load

_QUESTION_COST = 100


@dataclass(slots=True, eq=False)
class Contender:
    """A terminal, however often and by whatever name it is mentioned."""

    definition: Definition
    pattern: Node
    literal: str | None
    starts: int
    rank: tuple[int, int, int, str]
    number: int
    """In the order of making. It breaks ties, which would otherwise fall by address."""


class Rivalry:
    def __init__(self, file: File, terminals: Terminals) -> None:
        self._definitions = file.definitions
        self._terminals = terminals
        self._by_definition: dict[Definition, Contender] = {}
        self._by_pattern: dict[Node, Contender] = {}
        self._programs: dict[Contender, _core.Program] = {}
        self._readings: dict[tuple[Contender, frozenset[Contender]], list[tuple[Node, Node]]] = {}
        for definition in file.definitions.values():
            if definition.is_terminal and type(definition.body) is TerminalPattern:
                self.contender(definition)

    def contender(self, definition: Definition) -> Contender:
        """An unnamed terminal is the named one with the same pattern, if there is one."""
        pattern = self._terminals.pattern(definition)
        is_named = definition.name != UNNAMED and definition.name in self._definitions
        if not is_named and type(definition.body) is Name:
            return self.contender(self._definitions[definition.body.name])
        if known := self._by_definition.get(definition) if is_named else self._by_pattern.get(pattern):
            return known
        body, order = definition.body, self._terminals.order
        while type(body) is Name:
            body = self._definitions[body.name].body
        shape = order.shape(pattern)
        rank = (-definition.priority, -shape.longest, -order.length(body), definition.name)
        literal = body.literal if type(body) is TerminalPattern else None
        made = Contender(definition, pattern, literal, shape.starts, rank, len(self._by_definition))
        self._by_pattern.setdefault(pattern, made)
        return self._by_definition.setdefault(definition, made)

    def matches(self, terminal: Contender, text: str) -> bool:
        if terminal not in self._programs:
            work = self._terminals.source.work
            work.spend(_QUESTION_COST)
            self._programs[terminal] = load(
                self._terminals.meaning(terminal.definition, alone=True), work.limits
            )
        return self._programs[terminal].matches(text.encode("utf-8", "surrogatepass"))

    def readings(self, terminal: Contender, rivals: Iterable[Contender]) -> list[tuple[Node, Node]]:
        """The ways in which `terminal` wins, each a pattern and what the text must also match."""
        near = frozenset(rival for rival in rivals if rival.starts & terminal.starts) - {terminal}
        if (terminal, near) not in self._readings:
            in_order = sorted(near, key=lambda rival: (rival.rank, rival.number))
            self._readings[terminal, near] = self._find(terminal, in_order)
        return self._readings[terminal, near]

    def _find(self, terminal: Contender, rivals: list[Contender]) -> list[tuple[Node, Node]]:
        build = self._terminals.builder
        build.work.spend(len(rivals) ** 2)
        everyone = [*rivals, terminal]
        tried = [one for one in rivals if not any(self._takes(other, one) for other in everyone)]

        def unless_beaten(winner: Contender) -> Node:
            earlier = [rival.pattern for rival in tried if rival.rank < winner.rank]
            return (
                build.seq((build.look(build.alt(earlier), negated=True), winner.pattern))
                if earlier
                else winner.pattern
            )

        keywords = [rival.pattern for rival in rivals if self._takes(terminal, rival)]
        if keywords:
            return [(unless_beaten(terminal), self._terminals.meet((), (build.alt(keywords),)))]
        takers = [
            (unless_beaten(rival), terminal.pattern) for rival in rivals if self._takes(rival, terminal)
        ]
        # A literal that ignores case, and so is a sequence of classes, is still tried by itself.
        return (
            takers
            if takers and type(terminal.pattern) is not Seq
            else [*takers, (unless_beaten(terminal), ANY_TEXT)]
        )

    def _takes(self, pattern: Contender, keyword: Contender) -> bool:
        if pattern.literal is not None or keyword.literal is None or pattern.rank[0] != keyword.rank[0]:
            return False
        return self.matches(pattern, keyword.literal)
