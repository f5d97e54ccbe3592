"""Finds which terminals compete for the same place in the text.

Lark's contextual lexer, like llguidance's, tries just the terminals that the parser can take next. Here those
are found for each state of an LR(0) automaton, with the lookaheads of DeRemer's SLR(1) ("Simple LR(k)
Grammars", 1971). The answer is wanted for each mention of a terminal, and so covers every state that the
mention can be read in. It may therefore hold too many rivals, but never too few.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from maskwright.frontends.graph import Call, run
from maskwright.frontends.lark.syntax import Definition
from maskwright.ir.nodes import Node, Repeat, Rule, Seq, children
from maskwright.limits import Work


@dataclass(slots=True, eq=False)
class Use(Node):
    """One mention of a terminal, or of an embedded part, which has no `definition`."""

    symbol: Hashable
    """Equal for mentions of the same thing."""
    definition: Definition | None = None


@dataclass(slots=True, eq=False)
class _Place:
    """A `Use` or a `Rule` where it stands in a body, or the place before a body. Sets of uses are bits."""

    node: Node | None
    owner: Rule
    successors: list[_Place] = field(default_factory=list)
    is_last: bool = False
    next_uses: int = 0
    """Those that can come next within the body."""
    can_finish: bool = False
    """The rest of the body can be empty."""


_Ends = tuple[list[_Place], list[_Place], bool]


class Contexts:
    def __init__(self, start: Node, work: Work) -> None:
        self._work = work
        self._bits: dict[Node, int] = {}
        self._places: list[_Place] = []
        self._openings: dict[Node, _Place] = {}
        root = Rule("", start)
        self._rules = [root]
        self._follow: dict[Node, int] = {root: 0}
        for rule in self._rules:
            opening = self._openings[rule] = _Place(None, rule)
            opening.successors, last, opening.is_last = run(self._read(rule.body, rule))
            self._places.append(opening)
            for place in last:
                place.is_last = True
        self._find_lookaheads()
        self.uses = [use for use in self._bits if type(use) is Use]
        self._rivals = dict.fromkeys(self.uses, 0)
        self._next: dict[Node | None, int] = {}
        self._visit_states(self._openings[root])

    def __contains__(self, use: Use) -> bool:
        return use in self._rivals

    def rivals(self, use: Use) -> Iterator[Use]:
        """The uses that may be tried where this one is, itself included."""
        return self._members(self._rivals[use])

    def after(self, use: Use | None) -> Iterator[Use]:
        """The uses that may be tried straight after this one, or at the start."""
        return self._members(self._next.get(use, 0))

    def _members(self, bits: int) -> Iterator[Use]:
        self._work.spend(1 + bits.bit_count() // 4)
        while bits:
            index = bits.bit_length() - 1
            bits ^= 1 << index
            yield self.uses[index]

    def _read(self, node: Node, owner: Rule) -> Call[_Ends]:
        """Glushkov's construction: the first and last places of a node, and whether it can have none."""
        self._work.spend(4)
        if isinstance(node, (Use, Rule)):
            if isinstance(node, Use):
                self._bits.setdefault(node, 1 << len(self._bits))
            elif node not in self._follow:
                self._follow[node] = 0
                self._rules.append(node)
            self._places.append(place := _Place(node, owner))
            return [place], [place], False
        first: list[_Place] = []
        last: list[_Place] = []
        is_empty = type(node) is Seq
        for child in children(node):
            own_first, own_last, own_is_empty = yield self._read(child, owner)
            if type(node) is Seq:
                self._link(last, own_first)
                first += own_first if is_empty else ()
                last = last + own_last if own_is_empty else own_last
                is_empty &= own_is_empty
            else:
                first += own_first
                last += own_last
                is_empty |= own_is_empty
        if type(node) is Repeat and node.high != 1:
            self._link(last, first)
        return first, last, is_empty or (type(node) is Repeat and not node.low)

    def _link(self, before: Sequence[_Place], after: Sequence[_Place]) -> None:
        self._work.spend(len(before) * len(after) // 4)
        for place in before:
            place.successors += after

    def _find_lookaheads(self) -> None:
        changed = True
        while changed:
            changed = False
            for place in reversed(self._places):
                self._work.spend(1 + len(place.successors) // 2)
                uses, can_finish = 0, place.is_last
                for successor in place.successors:
                    assert successor.node is not None
                    opening = self._openings.get(successor.node)
                    uses |= opening.next_uses if opening else self._bits[successor.node]
                    if opening and opening.can_finish:
                        uses |= successor.next_uses
                        can_finish |= successor.can_finish
                changed |= (uses, can_finish) != (place.next_uses, place.can_finish)
                place.next_uses, place.can_finish = uses, can_finish
        mentions = [(place, place.node) for place in self._places if type(place.node) is Rule]
        changed = True
        while changed:
            changed = False
            self._work.spend(len(mentions))
            for place, rule in mentions:
                follow = self._follow[rule] | self._lookahead(place)
                changed |= follow != self._follow[rule]
                self._follow[rule] = follow

    def _lookahead(self, place: _Place) -> int:
        return place.next_uses | (self._follow[place.owner] if place.can_finish else 0)

    def _visit_states(self, opening: _Place) -> None:
        """A state is the places that have just been passed."""
        states = [frozenset((opening,))]
        seen = set(states)
        contexts = set()
        for state in states:
            moves: dict[Hashable, list[_Place]] = {}
            pending = list(state)
            for place in pending:
                self._work.spend(1 + len(place.successors) // 2)
                for successor in place.successors:
                    node = successor.node
                    if type(node) is Rule and node not in moves:
                        pending.append(self._openings[node])
                    moves.setdefault(node.symbol if type(node) is Use else node, []).append(successor)
            fresh = set(map(frozenset, moves.values())) - seen
            seen |= fresh
            states += fresh
            if type(pending[0].node) is not Rule:
                context = 0
                for place in state:
                    context |= self._lookahead(place)
                contexts.add(context)
                for place in state:
                    self._next[place.node] = self._next.get(place.node, 0) | context
        for context in contexts:
            for use in self._members(context):
                self._rivals[use] |= context
