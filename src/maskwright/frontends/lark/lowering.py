"""From a Lark file to the IR: chooses how its terminals are read, and puts the parts together."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from maskwright.errors import LimitError
from maskwright.frontends.builder import Builder
from maskwright.frontends.lark import statements
from maskwright.frontends.lark.common import LIBRARIES
from maskwright.frontends.lark.expansion import Expansion
from maskwright.frontends.lark.indentation import IndentedGrammar
from maskwright.frontends.lark.leaves import LexedLeaves, Lexemes, PlainLeaves
from maskwright.frontends.lark.lexer import LarkLexeme
from maskwright.frontends.lark.stops import check_stops
from maskwright.frontends.lark.syntax import Definition, Name, TerminalPattern
from maskwright.frontends.lark.terminals import Terminals
from maskwright.frontends.lark.triggers import Triggers
from maskwright.frontends.rules import finish, matches_nothing, no_start, undefined
from maskwright.frontends.source import Source, quote
from maskwright.ir.nodes import EMPTY_TEXT, Node, Rule, Seq
from maskwright.ir.program import load


class Lowering:
    """Of the whole source, or of the nested grammar in `braces`."""

    def __init__(
        self,
        source: Source,
        longest_match: bool | None,
        schema_options: Mapping[str, Any],
        braces: LarkLexeme | None = None,
    ) -> None:
        self.source = source
        self.longest_match = longest_match
        self.schema_options = schema_options
        self.builder = Builder(source.work)
        self.file = statements.read(
            source,
            self.builder,
            self._nested,
            braces,
            longest_match=longest_match,
            schema_options=schema_options,
        )
        self._check_mentions()
        self.terminals = Terminals(self.file, source)
        check_stops(self.file, self.terminals)
        self.shortest = 0
        """A lower bound on the length of the grammar's texts, once it has been lowered."""

    def grammar(self, start: str, *, traced: bool) -> tuple[Node, list[Rule]]:
        first = self.file.definitions.get(start)
        if first is None or first.parameters:
            offsets = {
                name: found.offset for name, found in self.file.definitions.items() if found is not first
            }
            raise no_start(str(start), "start", offsets, self.source)
        reading: PlainLeaves | LexedLeaves | IndentedGrammar
        if self.file.declared:
            lexemes = Lexemes(self.builder, self.terminals, anywhere=False)
            reading = IndentedGrammar(self.file, self.terminals, lexemes, first)
            body, rules, blocks = reading.start, reading.rules, reading.blocks
        else:
            reading = self._leaves(first)
            expansion = Expansion(self.file, self.source, reading, first, traced=traced)
            body, rules, blocks = expansion.start, expansion.rules, []
        opening = EMPTY_TEXT if self.file.allow_initial_skip is False else reading.opening
        root = Rule(start, Seq((opening, body)), first.offset)
        inner = finish(root, rules, self.source, self.builder, traced=traced, hidden=blocks)
        node = reading.whole(inner)
        self.shortest = self.builder.shortest[inner]
        if node is not inner:
            # To the normaliser, the ignored text at the start is a leaf like any other.
            self.shortest -= opening is not EMPTY_TEXT
        elif self.terminals.may_be_empty and not traced and load(node, self.source.work.limits).is_empty:
            raise matches_nothing(root, self.source)
        return node, rules

    def _leaves(self, first: Definition) -> PlainLeaves | LexedLeaves:
        """A lexer is used only where some terminal depends on the text around it."""
        file, terminals = self.file, self.terminals
        triggers = Triggers(file, terminals, first)
        only = file.definitions[first.body.name] if type(first.body) is Name else first
        alone = not file.ignored and (only.is_terminal or type(only.body) is TerminalPattern)
        if file.is_ordered or triggers.look_ahead or (not alone and terminals.any_looks_outside()):
            return LexedLeaves(
                Lexemes(self.builder, terminals, anywhere=not file.is_ordered),
                terminals,
                triggers,
                [terminals.pattern(definition) for definition in file.ignored],
            )
        return PlainLeaves(
            self.builder,
            partial(terminals.meaning, alone=alone),
            triggers,
            [terminals.meaning(definition) for definition in file.ignored],
        )

    def _nested(self, braces: LarkLexeme) -> Node:
        """The grammar of a `%lark { }`, which has its own names and its own `%ignore`."""
        try:
            inner = Lowering(self.source, self.longest_match, self.schema_options, braces)
        except RecursionError:
            raise LimitError(
                "`%lark` nests too deeply for Python's stack; flatten it", "max_nesting"
            ) from None
        if "start" not in inner.file.definitions:
            raise self.source.error("a nested grammar needs a rule `start` of its own", braces.offset)
        node, _ = inner.grammar("start", traced=False)
        return self.builder.adopt(Rule("%lark", node, braces.offset), inner.shortest)

    def _check_mentions(self) -> None:
        definitions = self.file.definitions
        for mention in self.file.mentions:
            name = mention.name
            if name not in definitions:
                if name in LIBRARIES["common"]:
                    raise undefined(name, mention.offset, (), self.source, f"add `%import common.{name}`")
                raise undefined(
                    name, mention.offset, definitions, self.source, "define it, or put it in quotes"
                )
            wanted = len(definitions[name].parameters)
            if len(mention.arguments) != wanted:
                message = f"{quote(name)} takes {wanted} arguments in braces, not {len(mention.arguments)}"
                raise self.source.error(message, mention.offset)
