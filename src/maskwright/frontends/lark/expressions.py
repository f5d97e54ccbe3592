"""Reads the right-hand side of a Lark definition."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from maskwright.errors import GrammarError, place_in
from maskwright.frontends.builder import Builder
from maskwright.frontends.graph import Call
from maskwright.frontends.lark.heredocs import expand_heredoc
from maskwright.frontends.lark.lexer import LarkLexeme, string_value
from maskwright.frontends.lark.quotations import read_quotation
from maskwright.frontends.lark.syntax import Embedded, Name, TerminalPattern
from maskwright.frontends.regex.characters import CharacterReader
from maskwright.frontends.regex.parser import Parser
from maskwright.frontends.rules import NOTHING_TO_REPEAT, REPEAT_SIGNS, token_reference
from maskwright.frontends.source import Source, quote
from maskwright.ir.nodes import Alt, Meet, Node, Repeat, Rule, Seq

ReadGrammar = Callable[[LarkLexeme], Node]
"""Gives the node of the nested grammar that is in an `object` lexeme."""

PARAMETRIC = "parametric rules (`rule::value`, `%if`) are not supported; write a rule for each value"
_SCHEMA_COST = 60
_FURTHEST_PEEK = 3
_CLOSERS = {"(": ")", "[": "]"}
_ENDS_OF_SEQUENCE = frozenset(("|", "&", "->", ")", "]", "newline"))
_STARTS_OF_REPEAT = frozenset((*REPEAT_SIGNS, "~", "{"))
_CONTINUES_A_WORD = frozenset(("{", ":", ".."))
_ITEM_COST = 6
_MISTAKES = {
    ":": "a definition must begin on a new line; look for an unclosed bracket before it",
    "%if": PARAMETRIC,
    "%int_ranges": "`%int_ranges` is not supported, since no rule here can keep its ranges in order",
    "@": "a reference to another grammar (`@name`) is not supported; paste it into `%lark` or `%json`",
    **dict.fromkeys(REPEAT_SIGNS, NOTHING_TO_REPEAT),
}


class ExpressionReader:
    def __init__(
        self,
        source: Source,
        builder: Builder,
        nested: ReadGrammar,
        found: Sequence[LarkLexeme],
        schema_options: Mapping[str, Any],
    ) -> None:
        self.source = source
        self.builder = builder
        self.nested = nested
        self.schema_options = schema_options
        self.lexemes = [*found, *[found[-1]] * _FURTHEST_PEEK]
        self.index = 0
        self._cases: dict[str, Node] = {}
        self._strings: dict[str, tuple[Node, str]] = {}
        self.mentions: list[Name] = []

    def peek(self, ahead: int = 0) -> LarkLexeme:
        return self.lexemes[self.index + ahead]

    def take(self, kind: str) -> LarkLexeme | None:
        lexeme = self.lexemes[self.index]
        if lexeme.kind != kind:
            return None
        self.index += 1
        return lexeme

    def expect(self, kind: str, wanted: str) -> LarkLexeme:
        lexeme = self.lexemes[self.index]
        if lexeme.kind != kind:
            raise self.unexpected(lexeme, wanted)
        self.index += 1
        return lexeme

    def unexpected(self, lexeme: LarkLexeme, wanted: str) -> GrammarError:
        found = "the end of the line" if lexeme.kind in ("newline", "end") else quote(lexeme.text)
        return self.source.error(f"expected {wanted}, not {found}", lexeme.offset)

    def alternatives(self, depth: int = 0) -> Call[Node]:
        """Read up to a closing bracket or, outside of all brackets, the end of the line."""
        lexemes = self.lexemes
        branches: list[Node] = []
        operands: list[Node] = []
        items: list[Node] = []
        while True:
            while (kind := (lexeme := lexemes[self.index]).kind) not in _ENDS_OF_SEQUENCE:
                following = lexemes[self.index + 1].kind
                # Most items are a name or a string that stands alone, and need no call of `atom`.
                if (kind != "name" and kind != "string") or following in _CONTINUES_A_WORD:
                    items.append(self._repeated((yield self.atom(depth))))
                    continue
                self.index += 1
                item = self._string(lexeme) if kind == "string" else self._mention(lexeme)
                items.append(self._repeated(item) if following in _STARTS_OF_REPEAT else item)
            if depth and kind == "newline" and self.peek(1).kind != "end" and self.peek(2).kind != ":":
                self.index += 1
                continue
            self.source.work.spend(_ITEM_COST * len(items))
            branch, items = items[0] if len(items) == 1 else Seq(items), []
            if kind == "&":
                self.index += 1
                operands.append(branch)
                continue
            if operands:
                branch, operands = Meet([*operands, branch]), []
            branches.append(branch)
            if kind == "->":
                self.index += 1
                self.expect("name", "an alias")
            if lexemes[self.index].kind != "|":
                return branch if len(branches) == 1 else Alt(branches)
            self.index += 1

    def _mention(self, lexeme: LarkLexeme) -> Name:
        self.mentions.append(name := Name(lexeme.text, lexeme.offset))
        return name

    def atom(self, depth: int) -> Call[Node]:
        self.source.work.spend(2)
        lexeme = self.peek()
        kind, text, offset = lexeme
        self.index += 1
        if kind in ("(", "[", "~"):
            self.source.check_depth(depth + 1, offset)
        if kind == "~":
            return Meet((), ((yield self.atom(depth + 1)),))
        if kind in _CLOSERS:
            inner: Node = yield self.alternatives(depth + 1)
            if not self.take(_CLOSERS[kind]):
                raise self.source.error(f"this `{kind}` is never closed; add `{_CLOSERS[kind]}`", offset)
            return inner if kind == "(" else Repeat(inner, 0, 1)
        if kind == "name":
            if self.peek().kind == self.peek(1).kind == ":" and self.peek(2).kind != "=":
                raise self.source.error(PARAMETRIC, offset)
            name = self._mention(lexeme)
            if self.peek().kind == "{" and self.peek(1).kind not in ("number", ","):
                name.arguments = yield self._arguments(depth + 1)
            return name
        if kind == "string":
            return (
                TerminalPattern(self._range(lexeme), offset, len("[a-z]"))
                if self.take("..")
                else self._string(lexeme)
            )
        if kind == "regex":
            return TerminalPattern(self._regex(lexeme), offset, text.rindex("/") - 1)
        if kind == "token":
            return Embedded(self.builder.adopt(token_reference(text, offset, self.source), 1), offset)
        if text == "%json":
            return Embedded(self._schema(self.expect("object", "a JSON Schema in braces")), offset)
        if text == "%regex":
            quotation = read_quotation(self.expect("object", "a text to quote, in braces"), self.source)
            return TerminalPattern(self.builder.adopt(quotation, 0), offset)
        if text == "%lark":
            return Embedded(self.nested(self.expect("object", "a grammar in braces")), offset)
        if text in _MISTAKES:
            raise self.source.error(_MISTAKES[text], offset)
        raise self.unexpected(lexeme, "a name, a string, a /regular expression/ or a bracket")

    def _arguments(self, depth: int) -> Call[list[Node]]:
        self.source.check_depth(depth, self.expect("{", "`{`").offset)
        arguments = [(yield self.atom(depth))]
        while self.take(","):
            arguments.append((yield self.atom(depth)))
        self.expect("}", "`,` or `}`")
        return arguments

    def _repeated(self, node: Node) -> Node:
        while (kind := self.lexemes[self.index].kind) in _STARTS_OF_REPEAT:
            offset = self.lexemes[self.index].offset
            self.source.work.spend()
            high: str | None
            if kind in REPEAT_SIGNS:
                self.index += 1
                node = Repeat(node, *REPEAT_SIGNS[kind])
                continue
            if kind == "~" and self.peek(1).kind == "number":
                self.index += 1
                low = self.digits()
                high = self.digits() if self.take("..") else None
            elif self.take("{"):
                low = "" if self.peek().kind == "," else self.digits()
                high = None if not self.take(",") else "" if self.peek().kind == "}" else self.digits()
                self.expect("}", "`}`")
            else:
                break
            node = Repeat(node, *self.source.counts(low, high, offset))
        return node

    def digits(self) -> str:
        if self.peek().text.startswith("-"):
            raise self.unexpected(self.peek(), "a count of zero or more")
        return self.expect("number", "a count").text

    def _string(self, string: LarkLexeme) -> TerminalPattern:
        if string.text not in self._strings:
            value = string_value(string, self.source)
            if string.text.endswith("i"):
                node = self.builder.seq([self._cases.get(char) or self._in_any_case(char) for char in value])
            else:
                node = self.builder.text(value)
            self._strings[string.text] = node, value
        node, value = self._strings[string.text]
        return TerminalPattern(node, string.offset, len(value), value)

    def _in_any_case(self, char: str) -> Node:
        cases = CharacterReader(self.source, 0, 0, ecma=False, flags="i").with_cases
        return self._cases.setdefault(char, self.builder.chars(cases(((ord(char), ord(char)),))))

    def _range(self, first: LarkLexeme) -> Node:
        last = self.expect("string", "the string that ends the range")
        low, high = string_value(first, self.source), string_value(last, self.source)
        if len(low) != 1 or len(high) != 1 or low > high or "i" in (first.text[-1], last.text[-1]):
            message = 'a range runs upwards between two single characters, as in `"a".."z"`'
            raise self.source.error(message, first.offset)
        return self.builder.chars(((ord(low), ord(high)),))

    def _regex(self, regex: LarkLexeme) -> Node:
        body, flags = regex.text[1:].rsplit("/", 1)
        start = regex.offset + 1
        if "(?P=" in body and (heredoc := expand_heredoc(body, self.source.work)):
            pattern, words = heredoc
            self.source.warn(f"this here-document's delimiter is narrowed to {' or '.join(words)}", start)
            expanded = Source(pattern, self.source.work)
            try:
                return Parser(expanded, self.builder, 0, len(pattern), flags=flags, keep_lazy=True).parse()
            except GrammarError as error:
                vars(error).update(place_in(self.source.text, start))
                raise
        return Parser(
            self.source, self.builder, start, start + len(body), flags=flags, keep_lazy=True
        ).parse()

    def _schema(self, schema: LarkLexeme) -> Node:
        from maskwright.frontends import json_schema

        self.source.work.spend(_SCHEMA_COST)
        try:
            compiled = json_schema.parse(schema.text, self.source.work, **self.schema_options)
        except GrammarError as error:
            # Its place is counted from the start of the schema, if it has one.
            lines_before = schema.text.split("\n")[: (error.line or 1) - 1]
            within = sum(len(line) + 1 for line in lines_before) + (error.column or 1) - 1
            vars(error).update(place_in(self.source.text, schema.offset + within))
            raise
        for warning in compiled.warnings:
            self.source.warn(warning, schema.offset)
        # The wrapper keeps the builder from taking apart a node that it did not make.
        return self.builder.adopt(Rule("%json", compiled.root, schema.offset), 1)
