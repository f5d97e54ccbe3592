"""Turns anchors, word boundaries and possessive repeats into lookarounds."""

from __future__ import annotations

from maskwright.frontends.builder import Builder, branches, steps
from maskwright.ir import charset
from maskwright.ir.charset import Ranges
from maskwright.ir.nodes import ANY_CHAR, Alt, Chars, Look, Node, Repeat, Seq, Words, children


class Assertions:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._boundaries: dict[Node, tuple[Ranges, bool]] = {}

    def edge(self, *, behind: bool) -> Node:
        """The start of the text, or its end."""
        return self.builder.look(ANY_CHAR, behind=behind, negated=True)

    def end_of_last_line(self) -> Node:
        """Python's `$`, which also holds before a final line feed."""
        build = self.builder
        return build.look(build.seq((build.repeat(build.text("\n"), 0, 1), self.edge(behind=False))))

    def boundary(self, word: Ranges, *, negated: bool) -> Node:
        build = self.builder
        letter = build.chars(word)
        sides = [
            (build.look(letter, behind=True, negated=gap), build.look(letter, negated=gap == negated))
            for gap in (False, True)
        ]
        node = build.alt([build.seq(side) for side in sides])
        self._boundaries[node] = word, negated
        return node

    def possessive(self, body: Node, low: int, high: int | None) -> Node:
        """A repeat of one character that stops only where it must."""
        build = self.builder
        stopped = build.seq((build.repeat(body, low, high), build.look(body, negated=True)))
        return stopped if high is None else build.alt((stopped, build.repeat(body, high, high)))

    def settle_boundaries(self, items: list[Node]) -> list[Node]:
        """Where a boundary's neighbour is surely a word character, only its other side needs a look."""
        if not self._boundaries:
            return items
        settled = list(items)
        for index, item in enumerate(items):
            if item in self._boundaries:
                word, negated = self._boundaries[item]
                for behind, neighbour in ((True, index + 1), (False, index - 1)):
                    if 0 <= neighbour < len(items) and self._has_edge_in(
                        items[neighbour], word, first=behind
                    ):
                        letter = self.builder.chars(word)
                        settled[index] = self.builder.look(letter, behind=behind, negated=not negated)
                        break
        return settled

    def _has_edge_in(self, node: Node, word: Ranges, *, first: bool) -> bool:
        end = 0 if first else -1
        pending = [node]
        while pending:
            node = pending.pop()
            self.builder.work.spend(2)
            if type(node) is Seq and node.items:
                pending.append(node.items[end])
            elif type(node) is Alt or (type(node) is Repeat and node.low):
                pending += children(node)
            elif isinstance(node, (Chars, Words)):
                if isinstance(node, Chars):
                    ranges = node.ranges
                else:
                    ranges = [(ord(text[end]), ord(text[end])) for text in node.texts]
                self.builder.work.spend(len(ranges))
                if not all(charset.covers(word, low, high) for low, high in ranges):
                    return False
            else:
                return False
        return True

    def lookaround(self, body: Node, *, behind: bool, negated: bool) -> Node | None:
        """`None` if this is a lookbehind with a lookahead that cannot be moved out of it."""
        build = self.builder
        if not behind or not self._looks_ahead(body):
            return build.look(body, behind=behind, negated=negated)
        ways = []
        for branch in branches(body):
            items = list(steps(branch))
            moved: list[Node] = []
            while items and (type(items[-1]) is Look or items[-1] in self._boundaries):
                moved.append(items.pop())
            rest = build.seq(items)
            if self._looks_ahead(rest):
                return None
            ways.append(build.seq((build.look(rest, behind=True), *moved)))
        holds = build.alt(ways)
        return build.look(holds, negated=True) if negated else holds

    def _looks_ahead(self, node: Node) -> bool:
        seen = set()
        pending = [node]
        while pending:
            node = pending.pop()
            self.builder.work.spend()
            if type(node) is Look and not node.behind:
                return True
            if node in self.builder.open and node not in seen:
                seen.add(node)
                pending += children(node)
        return False
