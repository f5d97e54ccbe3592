"""Gives Lark's terminals their meaning, as regular nodes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from maskwright.frontends.graph import Call, postorder, run
from maskwright.frontends.lark.order import Order
from maskwright.frontends.lark.syntax import Definition, Embedded, File, Name, TerminalPattern
from maskwright.frontends.regex.anchoring import anchor
from maskwright.frontends.regex.assertions import Assertions
from maskwright.frontends.source import Source, quote
from maskwright.ir.nodes import (
    ANY_CHAR,
    EMPTY_TEXT,
    Alt,
    Chars,
    Lazy,
    Look,
    Meet,
    Node,
    Repeat,
    Scope,
    Seq,
    TokenCap,
    children,
)


def _written_parts(expression: Node) -> Sequence[Node]:
    if type(expression) is Name:
        return expression.arguments
    return () if type(expression) is Meet else children(expression)


class Terminals:
    def __init__(self, file: File, source: Source) -> None:
        self.file = file
        self.definitions = file.definitions
        self.source = source
        self.builder = file.patterns
        self.order = Order(file)
        self.may_be_empty = False
        """Some terminal has conditions, and only the core can tell whether any text meets them."""
        self._fragments: dict[Definition, Node | None] = {}
        self._greedy: dict[Node, Node] = {}
        self._unhurried: dict[Definition, Node] = {}
        self._meanings: dict[Definition, Node] = {}
        self._sealed: dict[Node, Node] = {}
        self._meets: dict[tuple[tuple[Node, ...], tuple[Node, ...]], Node] = {}

    def meaning(self, definition: Definition, *, alone: bool = False) -> Node:
        """The texts of a whole terminal, which is `alone` if it is all of the output."""
        node = self._seal(self._whole(definition), definition.offset, alone=alone)
        if definition.max_tokens is None:
            return node
        if not (type(node) is Repeat and node.low == 0 and type(node.body) is Chars):
            message = "`max_tokens` needs a terminal that may stop anywhere, such as `/[^\\n]*/`"
            raise self.source.error(message, definition.offset)
        cap = self._meanings.setdefault(definition, TokenCap(node, definition.max_tokens))
        return self.builder.adopt(cap, 0)

    def pattern(self, definition: Definition) -> Node:
        """The same for a lexer, in which lookarounds see beyond the terminal."""
        node = self._whole(definition)
        if node not in self.builder.open or definition.max_tokens is not None:
            return self.meaning(definition)
        shape = self.order.shape(node)
        if shape.stands_apart or not (self.file.is_ordered or self._is_outward(node)):
            return self.meaning(definition)
        if shape.looks_around and not shape.shortest:
            message = "a terminal with a lookaround, `^`, `$` or `\\b` must take at least one character"
            raise self.source.error(f"{message}; join it to its neighbour", definition.offset)
        return node if self.file.is_ordered else self.stopping_early(node)

    def unhurried(self, definition: Definition) -> Node:
        """Its texts, as if it were not lazy."""
        self._whole(definition)
        return self._unhurried.get(definition) or self.meaning(definition)

    def stopping_early(self, node: Node) -> Node:
        """`node`, with lookaheads in place of its lazy repeats."""
        return run(self._stop_early(node, EMPTY_TEXT))

    def any_looks_outside(self) -> bool:
        """Whether some rule uses a terminal that has a lookaround at its edge."""
        if not self.builder.open:
            return False
        bodies: Node = Alt([rule.body for rule in self.definitions.values() if not rule.is_terminal])
        patterns = [self._whole(definition) for definition in self.file.ignored]
        for part in postorder(bodies, _written_parts, self.builder.work):
            if type(part) is TerminalPattern:
                patterns.append(part.node)
            elif type(part) is Name and (named := self.definitions.get(part.name)) and named.is_terminal:
                patterns.append(self._whole(named))
        return any(self._is_outward(pattern) for pattern in patterns if pattern in self.builder.open)

    def _whole(self, definition: Definition) -> Node:
        if type(definition.body) is TerminalPattern and not definition.lazy:
            return definition.body.node
        return self._fragments.get(definition) or run(self._defined(definition))

    def _defined(self, definition: Definition) -> Call[Node]:
        """A definition as a part of a terminal, whose other parts its lookarounds and lazy repeats see."""
        if known := self._fragments.get(definition):
            return known
        self._fragments[definition] = None
        node: Node = yield self._fragment(definition.body, definition)
        if definition.lazy:
            node = self._unhurried[definition] = self._seal(node, definition.offset)
            node = self.meet((node,), (self.builder.seq((node, self.builder.repeat(ANY_CHAR, 1))),))
        self._fragments[definition] = node
        return node

    def _fragment(self, expression: Node, owner: Definition) -> Call[Node]:
        build = self.builder
        build.work.spend(2)
        if type(expression) is TerminalPattern:
            return expression.node
        if type(expression) is Embedded:
            message = (
                f"{quote(owner.name)} is a terminal, so it cannot hold a token or `%json`; use a plain rule"
            )
            raise self.source.error(message, expression.offset)
        if type(expression) is Name:
            named: Node = yield self._defined(self._part(expression, owner))
            return named
        items = []
        for child in children(expression):
            items.append((yield self._fragment(child, owner)))
        if type(expression) is Repeat:
            return build.repeat(items[0], expression.low, expression.high)
        if type(expression) is Meet:
            items = [self._seal(item, owner.offset) for item in items]
            return self.meet(items[: len(expression.all_of)], items[len(expression.all_of) :])
        if type(expression) is Seq:
            return build.seq(items)
        if self.file.is_ordered:
            written = zip(children(expression), items, strict=True)
            items = [item for _, item in sorted(written, key=lambda pair: self.order.of_alternatives(*pair))]
        return build.alt(items)

    def _part(self, name: Name, owner: Definition) -> Definition:
        definition = self.definitions.get(name.name)
        if definition is None or not definition.is_terminal or definition.max_tokens is not None:
            message = f"{quote(owner.name)} can hold only terminals, not the rule {quote(name.name)}"
            raise self.source.error(f"{message}; terminals have upper-case names", name.offset)
        if self._fragments.get(definition, EMPTY_TEXT) is None:
            message = (
                f"the terminal {quote(name.name)} refers to itself; make it a rule, with a lower-case name"
            )
            raise self.source.error(message, name.offset)
        return definition

    def meet(self, all_of: Sequence[Node], none_of: Sequence[Node]) -> Node:
        shortest = self.builder.shortest
        length = max([0, *[shortest[node] for node in all_of], *[not shortest[node] for node in none_of]])
        self.may_be_empty = True
        # `a & ~b` is one intersection with a complement, and not two.
        complements = [node for node in all_of if type(node) is Meet and not node.all_of]
        excluded = [*none_of, *[node for meet in complements for node in meet.none_of]]
        kept = [node for node in all_of if type(node) is not Meet or node.all_of]
        meet = self._meets.setdefault((tuple(kept), tuple(excluded)), Meet(kept, excluded))
        return self.builder.adopt(meet, int(length))

    def _seal(self, node: Node, offset: int, *, alone: bool = False) -> Node:
        """Close a fragment, so that nothing in it depends on the text around."""
        if node not in self.builder.open:
            return node
        if not alone and self._is_outward(node):
            message = "a lookaround or `\\b` cannot see beyond an operand of `&` or `~`, or a lazy terminal"
            raise self.source.error(f"{message}; remove it, and put the separator in the rule", offset)
        if node not in self._sealed:
            self._sealed[node] = anchor(self.stopping_early(node), self.builder, search=False)
        self.may_be_empty |= type(self._sealed[node]) is Scope
        return self._sealed[node]

    def _is_outward(self, node: Node) -> bool:
        greedy = self._made_greedy(node)
        return self._looks_outside(greedy, behind=True) or self._looks_outside(greedy, behind=False)

    def _open_parts(self, node: Node) -> Sequence[Node]:
        if type(node) is Lazy:
            return (node.body,)
        return children(node) if node in self.builder.open else ()

    def _made_greedy(self, node: Node) -> Node:
        build, greedy = self.builder, self._greedy
        for part in postorder(node, self._open_parts, build.work, greedy):
            items = [greedy[child] for child in self._open_parts(part)]
            if not items:
                greedy[part] = part
            elif isinstance(part, (Lazy, Repeat)):
                greedy[part] = build.repeat(items[0], part.low, part.high)
            elif type(part) is Look:
                greedy[part] = build.look(items[0], behind=part.behind, negated=part.negated)
            else:
                greedy[part] = build.seq(items) if type(part) is Seq else build.alt(items)
        return greedy[node]

    def _stop_early(self, node: Node, following: Node) -> Call[Node]:
        """Let each lazy repeat go round only while the rest of the terminal cannot match, as in Lark."""
        build = self.builder
        build.work.spend(2)
        greedy = self._made_greedy(node)
        if greedy is node or type(node) is Look:
            return greedy
        if isinstance(node, (Lazy, Repeat)):
            more = build.repeat(self._made_greedy(node.body), 0, node.high and node.high - 1)
            body: Node = yield self._stop_early(node.body, build.seq((more, following)))
            if type(node) is Repeat:
                return build.repeat(body, node.low, node.high)
            step = build.seq((build.look(following, negated=True), body))
            optional = build.repeat(step, 0, node.high and node.high - node.low)
            return build.seq((build.repeat(body, node.low, node.low), optional))
        items = []
        for child in reversed(children(node)):
            items.append((yield self._stop_early(child, following)))
            if type(node) is Seq:
                following = build.seq((self._made_greedy(child), following))
        return build.seq(items[::-1]) if type(node) is Seq else build.alt(items[::-1])

    def _looks_outside(self, node: Node, *, behind: bool) -> bool:
        """Whether `node` begins with a lookbehind, or else ends with a lookahead, other than an anchor."""

        def at_edge(part: Node) -> Sequence[Node]:
            items = () if type(part) is Look else self._open_parts(part)
            if type(part) is not Seq:
                return items
            inwards = items if behind else items[::-1]
            return inwards[: 1 + len(list(takewhile(lambda item: type(item) is Look, inwards)))]

        anchors = Assertions(self.builder)
        harmless = (anchors.edge(behind=behind), anchors.end_of_last_line())
        parts = postorder(node, at_edge, self.builder.work)
        return any(type(part) is Look and part.behind == behind and part not in harmless for part in parts)
