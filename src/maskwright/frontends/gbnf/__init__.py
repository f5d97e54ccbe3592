"""GBNF, the grammar notation of llama.cpp, with the forms that xgrammar adds."""

from __future__ import annotations

import re

from maskwright.frontends.builder import Builder
from maskwright.frontends.gbnf import attributes
from maskwright.frontends.gbnf.calls import read_call
from maskwright.frontends.gbnf.lexer import LEXEME, class_ranges, lexemes, literal_text
from maskwright.frontends.gbnf.macros import MACROS, Macros
from maskwright.frontends.rules import (
    NOTHING_TO_REPEAT,
    REPEAT_SIGNS,
    Group,
    finish,
    no_start,
    token_reference,
    undefined,
)
from maskwright.frontends.source import LONGEST_REFORMATTED, Source, clean, quote
from maskwright.ir.nodes import ANY_CHAR, EMPTY_TEXT, NOTHING, Node, Repeat, Rule
from maskwright.limits import Work

__all__ = ["parse", "rules_as_written", "trace", "without_formatting"]

_MISTAKES = {
    '"': 'this literal is never closed; add `"`',
    "[": "this class is never closed; add `]`",
    "{": "a count is written like `{3}`, `{3,}` or `{3,5}`",
    "'": "literals take double quotes",
    "/": "GBNF has no regular expressions, and its comments begin with `#`",
    ":": "a rule is written `name ::= ...`, or with attributes `name[lazy, max_chars=9] ::= ...`",
    "=": "a rule is written `name ::= ...`",
    ",": "a comma needs quotes, unless it is in a macro: " + ", ".join(map(quote, MACROS)),
    "<": "a token reference is written like `<think>` or `<[7]>`",
}


def parse(text: str, work: Work, *, root: str = "root") -> Node:
    return _Parser(text, work).grammar(root, traced=False)[0]


def trace(text: str, work: Work, *, root: str = "root") -> tuple[Node, list[Rule]]:
    """The same language, with each rule in a `Label` whose tag is its index in the list."""
    return _Parser(text, work).grammar(root, traced=True)


def rules_as_written(text: str, work: Work) -> list[Rule]:
    """The rules before any attribute is enforced, which inlines the rules that it covers."""
    return _Parser(text, work).read()


def without_formatting(text: str) -> list[str]:
    """A key for `text` that spacing, comments and line ends do not change. It never raises."""
    if len(text) > LONGEST_REFORMATTED:
        return ["", text]
    parts = []
    for lexeme in LEXEME.finditer(clean(text)):
        kind = lexeme.lastgroup or ""
        if kind == "sign" and lexeme[kind] in _MISTAKES:
            return ["", text]
        if kind == "head":
            parts.append(lexeme["name"] + (lexeme["attributes"] or "") + "::=")
        elif kind not in ("comment", "end"):
            parts.append(lexeme[kind].replace(" ", "") if kind == "counts" else lexeme[kind])
    return parts


class _Parser:
    """A rule runs until the next `name ::=`, so line breaks mean nothing."""

    def __init__(self, text: str, work: Work) -> None:
        self.source = Source.of_file(text, work)
        self.builder = Builder(work)
        self.rules: dict[str, Rule] = {}
        self.first_use: dict[str, int] = {}
        self.defined: dict[str, int] = {}
        self.current: Rule | None = None
        self.groups: list[Group] = []
        self.macros = Macros(self.source, self.builder, self._mention)
        self.attributes: dict[Rule, attributes.Attributes] = {}

    def grammar(self, root: str, *, traced: bool) -> tuple[Node, list[Rule]]:
        rules = self.read()
        for name, offset in self.first_use.items():
            if name not in self.defined:
                raise undefined(name, offset, self.defined, self.source, "define it, or put it in quotes")
        if root not in self.defined:
            raise no_start(str(root), "root", self.defined, self.source)
        attributes.enforce(self.attributes, self.source, self.builder)
        return finish(self.rules[root], rules, self.source, self.builder, traced=traced), rules

    def read(self) -> list[Rule]:
        found = lexemes(self.source)
        # To llama.cpp these are names like any other, so a grammar may have a rule of that name.
        macros = MACROS.keys() - {lexeme["name"] for lexeme in found if lexeme["head"]}
        at = 0
        while (kind := found[at].lastgroup or "") != "end":
            lexeme = found[at]
            if kind == "name" and lexeme[kind] in macros and found[at + 1]["sign"] == "(" and self.groups:
                call, at = read_call(found, at, self.source)
                self.groups[-1].items.append(self.macros.expand(call))
                continue
            if kind == "head":
                self._begin_rule(lexeme)
            else:
                self._read(kind, lexeme)
            at += 1
        self._end_rule()
        return [self.rules[name] for name in self.defined]

    def _mention(self, name: str, offset: int) -> Rule:
        self.first_use.setdefault(name, offset)
        return self._rule(name)

    def _rule(self, name: str) -> Rule:
        return self.rules.get(name) or self.rules.setdefault(name, Rule(name, NOTHING))

    def _begin_rule(self, head: re.Match[str]) -> None:
        self._end_rule()
        name, offset = head["name"], head.start("name")
        if name in self.defined:
            raise self.source.error(f"{quote(name)} is defined twice; join the two with `|`", offset)
        self.current = self._rule(name)
        self.current.offset = self.defined[name] = offset
        self.groups = [Group(offset)]
        if head["attributes"] and (given := attributes.read(*head.span("attributes"), self.source)):
            self.attributes[self.current] = given

    def _end_rule(self) -> None:
        if len(self.groups) > 1:
            raise self.source.error("this `(` is never closed; add `)`", self.groups[-1].offset)
        if self.current:
            self.current.body = self.groups[0].close()

    def _read(self, kind: str, lexeme: re.Match[str]) -> None:
        written, offset = lexeme[kind], lexeme.start(kind)
        if not self.groups:
            raise self.source.error('a grammar begins with a rule, as in `root ::= "yes" | "no"`', offset)
        items = self.groups[-1].items
        if kind == "name":
            items.append(self._mention(written, offset))
        elif kind == "literal":
            items.append(self.builder.text(literal_text(written, offset, self.source)))
        elif kind == "regex":
            offset = lexeme.start("pattern")
            pattern = literal_text(lexeme["pattern"], offset, self.source)
            items.append(self.macros.pattern(pattern, offset, json_string=lexeme["in_string"] == "true"))
        elif kind == "class":
            items.append(self.builder.chars(class_ranges(offset + 1, lexeme.end() - 1, self.source)))
        elif kind in ("token", "macro"):
            if kind == "macro":
                name, ids = written[:-1].split("(")
                written = f"<[{ids}]>" if name == "Token" else f"!<[{ids}]>"
            token = token_reference(written.lstrip("!"), offset, self.source, negated=written[0] == "!")
            items.append(self.builder.adopt(token, 1))
        elif kind == "counts":
            high = lexeme["high"] if lexeme["open"] is None else ""
            self._repeat(*self.source.counts(lexeme["low"], high, offset), offset)
        else:
            self._sign(written, offset)

    def _sign(self, sign: str, offset: int) -> None:
        if sign == "|":
            self.groups[-1].end_branch()
        elif sign in REPEAT_SIGNS:
            self._repeat(*REPEAT_SIGNS[sign], offset)
        elif sign in ("(", "(="):
            self.source.check_depth(len(self.groups), offset)
            self.groups.append(Group(offset))
        elif sign == ")":
            self._close(offset)
        elif sign == ".":
            self.groups[-1].items.append(ANY_CHAR)
        else:
            advice = _MISTAKES.get(sign, f"{quote(sign)} has no meaning here; put it in quotes")
            raise self.source.error(advice, offset)

    def _close(self, offset: int) -> None:
        if len(self.groups) == 1:
            raise self.source.error("this `)` closes nothing; remove it, or put it in quotes", offset)
        group = self.groups.pop()
        # xgrammar's `(= ...)` restates what follows the rule, as a hint for its own cache.
        is_hint = self.source.text.startswith("(=", group.offset)
        self.groups[-1].items.append(EMPTY_TEXT if is_hint else group.close())

    def _repeat(self, low: int, high: int | None, offset: int) -> None:
        items = self.groups[-1].items
        if not items:
            raise self.source.error(NOTHING_TO_REPEAT, offset)
        self.source.work.spend(4)
        items[-1] = Repeat(items[-1], low, high)
