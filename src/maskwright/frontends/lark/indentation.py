"""Grammars that declare `_INDENT` and `_DEDENT`, as Lark reads them with an `Indenter`.

The `Indenter` sees only the stream of terminals, but where brackets and blocks are closed in the sequence
that opens them, the rules show all that it would find. Between brackets a line end is ignored text, so each
rule that is used there gets a second copy. What lies between `_INDENT` and `_DEDENT` is a `Block`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from maskwright.errors import GrammarError
from maskwright.frontends.graph import Call, run
from maskwright.frontends.lark.contexts import Contexts, Use
from maskwright.frontends.lark.expansion import Expansion
from maskwright.frontends.lark.leaves import Lexemes
from maskwright.frontends.lark.rivalry import Contender, Rivalry
from maskwright.frontends.lark.syntax import DEDENT, INDENT, Definition, File
from maskwright.frontends.lark.terminals import Terminals
from maskwright.ir import charset
from maskwright.ir.nodes import (
    EMPTY_TEXT,
    NOTHING,
    Alt,
    Block,
    Chars,
    Lexed,
    Lexeme,
    LineEnd,
    Node,
    Repeat,
    Rule,
    Seq,
    Spaced,
    Words,
    children,
)

_LAST_COLUMN = 80
_TAB_WIDTH = 8
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


class IndentedGrammar:
    tells_mentions_apart = True

    def __init__(self, file: File, terminals: Terminals, lexemes: Lexemes, first: Definition) -> None:
        self._file = file
        self._source = terminals.source
        self._terminals = terminals
        self._lexemes = lexemes
        self._rivalry = Rivalry(file, terminals)
        self._ignored = [self._rivalry.contender(definition) for definition in file.ignored]
        self._uses: dict[Node, Use] = {}
        self._offsets: dict[Use, int] = {}
        written = Expansion(file, self._source, self, first).start
        self._contexts = Contexts(written, self._source.work)
        self._line_end = self._find_line_end()
        self._line_end_leaf = lexemes.builder.adopt(LineEnd(self._blank_lines()), 1)
        self._gaps: dict[tuple[frozenset[Contender], bool], tuple[Lexeme, ...]] = {}
        self._copies: dict[tuple[Rule, bool], Rule] = {}
        self._unread: list[tuple[Rule, bool]] = []
        self.blocks: list[Rule] = []
        """The bodies of the blocks, which the normaliser does not look into by itself."""
        self.opening = lexemes.spaced(EMPTY_TEXT, self._gap(self._contexts.after(None), bracketed=False))
        self.start = run(self._copy(written, bracketed=False))
        for rule, bracketed in self._unread:
            self._copies[rule, bracketed].body = run(self._copy(rule.body, bracketed=bracketed))
        self.rules = list(self._copies.values())

    def whole(self, body: Node) -> Node:
        """A margin is a line end's last line feed, and then its tabs and its spaces."""
        build = self._terminals.builder
        ends = [use for use in self._contexts.uses if use.symbol in (self._line_end, INDENT, DEDENT)]
        gap = self._gap([after for use in ends for after in self._contexts.after(use)], bracketed=False)
        pattern = self._rivalry.readings(self._line_end, self._rivals(self._contexts.uses))[0][0]
        widths: list[Node] = []
        for column in range(_LAST_COLUMN + 1):
            tab = build.seq((build.text("\t"), widths[-_TAB_WIDTH])) if column >= _TAB_WIDTH else NOTHING
            widths.append(build.alt((build.repeat(build.text(" "), column, column), tab)))
        lines = [build.seq((build.text("\n"), width)) for width in widths]
        return Lexed(body, [Spaced(self._lexemes.lexeme(pattern, line), gap) for line in lines])

    # These three make it the `Leaves` of an expansion in which each mention stands for itself.

    def terminal(self, definition: Definition, mention: Node) -> Node:
        if mention not in self._uses:
            symbol = self._file.declared.get(definition.name) or self._rivalry.contender(definition)
            use = self._uses[mention] = Use(symbol, definition)
            self._offsets[use] = getattr(mention, "offset", definition.offset)
        return self._uses[mention]

    def embedded(self, node: Node) -> Node:
        return self._uses.setdefault(node, Use(node))

    def choice(self, items: Sequence[Node]) -> Node:
        return Alt(items)

    def _find_line_end(self) -> Contender:
        """The terminal that an `Indenter` would be given as its `NL_type`."""
        found = {
            use.symbol
            for use in self._contexts.uses
            if type(use.symbol) is Contender
            and any(after.symbol == INDENT for after in self._contexts.after(use))
            and self._rivalry.matches(use.symbol, "\n ")
        }
        if len(found) != 1:
            message = (
                "an indent must come straight after one terminal for line ends, which also takes the spaces "
                "that follow, such as `_NL: /(\\r?\\n[\\t ]*)+/`"
            )
            raise self._source.error(message, self._file.definitions[next(iter(self._file.declared))].offset)
        return found.pop()

    def _blank_lines(self) -> Node:
        """All of a line end that comes before its last line feed. The margin checks that it is whole."""
        before = run(self._before_line_feed(self._terminals.stopping_early(self._line_end.pattern)))
        return self._lexemes.terminal(before, (), anywhere=True)

    def _before_line_feed(self, node: Node) -> Call[Node]:
        """The texts that a line feed makes into a match of `node`."""
        build = self._terminals.builder
        if type(node) is Chars:
            return EMPTY_TEXT if charset.covers(tuple(node.ranges), 10, 10) else NOTHING
        if type(node) is Words:
            return build.alt([build.text(text[:-1]) for text in node.texts if text.endswith("\n")])
        if type(node) is Repeat:
            rounds = build.repeat(node.body, max(node.low - 1, 0), node.high and node.high - 1)
            return build.seq((rounds, (yield self._before_line_feed(node.body))))
        options = []
        if isinstance(node, (Seq, Alt)):
            for index, item in reversed(list(enumerate(node.items))):
                start = node.items[:index] if type(node) is Seq else ()
                options.append(build.seq((*start, (yield self._before_line_feed(item)))))
                if type(node) is Seq and build.shortest[item]:
                    break
        return build.alt(options)

    def _rivals(self, uses: Iterable[Use]) -> frozenset[Contender]:
        """The lexer tries ignored terminals and line ends everywhere."""
        expected = [use.symbol for use in uses if type(use.symbol) is Contender]
        return frozenset((*expected, *self._ignored, self._line_end))

    def _gap(self, next_uses: Iterable[Use], *, bracketed: bool) -> tuple[Lexeme, ...]:
        rivals = self._rivals(next_uses)
        if (rivals, bracketed) not in self._gaps:
            ignored = [*self._ignored, self._line_end] if bracketed else self._ignored
            readings = [reading for each in ignored for reading in self._rivalry.readings(each, rivals)]
            self._gaps[rivals, bracketed] = tuple(self._lexemes.lexeme(*reading) for reading in readings)
        return self._gaps[rivals, bracketed]

    def _copy(self, node: Node, *, bracketed: bool) -> Call[Node]:
        self._source.work.spend(3)
        if type(node) is Rule:
            if (node, bracketed) not in self._copies:
                self._copies[node, bracketed] = Rule(node.name, NOTHING, node.offset)
                self._unread.append((node, bracketed))
            return self._copies[node, bracketed]
        if isinstance(node, (Seq, Use)):
            sequence: Node = yield self._copy_sequence(
                node.items if type(node) is Seq else (node,), bracketed
            )
            return sequence
        items = []
        for child in children(node):
            items.append((yield self._copy(child, bracketed=bracketed)))
        return Repeat(items[0], node.low, node.high) if type(node) is Repeat else Alt(items)

    def _copy_sequence(self, items: Sequence[Node], bracketed: bool) -> Call[Node]:
        copied: list[Node] = []
        opened: list[tuple[Use, int, bool]] = []
        for item in items:
            if type(item) is not Use:
                copied.append((yield self._copy(item, bracketed=bracketed)))
                continue
            text = item.symbol.literal if type(item.symbol) is Contender else None
            if item.symbol == INDENT or text in _OPENERS:
                opened.append((item, len(copied), bracketed))
                bracketed |= text is not None
            elif item.symbol == DEDENT or text in _CLOSERS:
                if not opened or (opened[-1][0].symbol == INDENT) != (item.symbol == DEDENT):
                    raise self._unpaired(item)
                _, start, bracketed = opened.pop()
                if item.symbol == DEDENT:
                    copied[start:] = [NOTHING if bracketed else self._block(copied[start:], item)]
            if item.symbol not in (INDENT, DEDENT):
                copied.append(self._leaf(item, bracketed))
        if opened:
            raise self._unpaired(opened[-1][0])
        return Seq(copied)

    def _unpaired(self, use: Use) -> GrammarError:
        message = (
            "with indentation, a bracket or an indent must be closed in the same sequence that opens it; "
            "write both ends in one alternative"
        )
        return self._source.error(message, self._offsets[use])

    def _block(self, items: Sequence[Node], dedent: Use) -> Node:
        self.blocks.append(body := Rule("block", Seq(items), self._offsets[dedent]))
        return self._lexemes.builder.adopt(Block(body), 1)

    def _leaf(self, use: Use, bracketed: bool) -> Node:
        if use.symbol is self._line_end:
            return NOTHING if bracketed else self._line_end_leaf
        gap = self._gap(self._contexts.after(use), bracketed=bracketed)
        if isinstance(use.symbol, Node):
            return self._lexemes.embedded(use.symbol, gap)
        assert type(use.symbol) is Contender
        if use.symbol in self._ignored:
            return NOTHING
        readings = self._rivalry.readings(use.symbol, self._rivals(self._contexts.rivals(use)))
        return Alt([self._lexemes.terminal(pattern, gap, only) for pattern, only in readings])
