"""Reads a pattern's groups, branches and repeats, without recursion."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from maskwright.frontends.builder import Builder
from maskwright.frontends.regex import unicode
from maskwright.frontends.regex.assertions import Assertions
from maskwright.frontends.regex.characters import CharacterReader
from maskwright.frontends.source import Source
from maskwright.ir import charset
from maskwright.ir.nodes import ANY_CHAR, Chars, Lazy, Node

_PLAIN = re.compile(r"[^\\\[(){|*+?.^$]+")
_PLAIN_VERBOSE = re.compile(r"[^\\\[(){|*+?.^$# \t\n\r\f\v]+")
_SKIPPED_VERBOSE = re.compile(r"[ \t\n\r\f\v]+|#[^\n]*")
_COUNTS = re.compile(r"\{(?=[0-9,])([0-9]*)(?:,([0-9]*))?\}")
_GROUP = re.compile(
    r"\?(?:(?P<look><?[=!])|P?<[^\W\d][\w$]*>|(?P<comment>#[^)]*\))|(?P<atomic>>)"
    r"|(?P<on>[aimsux]*)(?:-(?P<off>[imsux]+))?(?P<ending>[:)]))"
)
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_LINE_FEED = charset.of("\n")


@dataclass(slots=True)
class _Group:
    offset: int
    outer_flags: frozenset[str]
    in_lookbehind: bool = False
    look: str = ""
    branches: list[Node] = field(default_factory=list)
    items: list[Node] = field(default_factory=list)


class Parser(CharacterReader):
    """Gives a node that may hold `Look`s, and with `keep_lazy` also `Lazy`s, with no `Scope` around them."""

    def __init__(
        self,
        source: Source,
        builder: Builder,
        start: int,
        end: int,
        *,
        ecma: bool = False,
        flags: str = "",
        keep_lazy: bool = False,
    ) -> None:
        super().__init__(source, start, end, ecma=ecma, flags=flags)
        self.work.spend(8)
        self.builder = builder
        self.assertions = Assertions(builder)
        self.keep_lazy = keep_lazy
        self.groups = [_Group(start, self.flags)]
        self.can_repeat = False

    def parse(self) -> Node:
        text, end = self.text, self.end
        while self.at < end:
            self.work.spend(3)
            start = self.at
            verbose = "x" in self.flags
            if plain := (_PLAIN_VERBOSE if verbose else _PLAIN).match(text, start, end):
                self._literal(plain)
            elif verbose and (skipped := _SKIPPED_VERBOSE.match(text, start, end)):
                self.at = skipped.end()
            else:
                self.at += 1
                self._operator(text[start], start)
        if len(self.groups) > 1:
            message = "this `(` is never closed; add `)`, or write `\\(` for the character"
            raise self.source.error(message, self.groups[-1].offset)
        return self._body(self.groups[0])

    def _literal(self, plain: re.Match[str]) -> None:
        run = plain[0]
        self.at = plain.end()
        if "i" in self.flags:
            for char in run:
                self._add_character(ord(char))
            return
        # A repeat takes the last character alone.
        if len(run) > 1 and self.at < self.end and self.text[self.at] not in "\\[)|.^$":
            self._add(self.builder.text(run[:-1]))
            run = run[-1]
        self._add(self.builder.text(run))

    def _operator(self, char: str, start: int) -> None:
        if char == "[":
            self._add(self.builder.chars(self.bracketed_class()))
        elif char in _SIGNS:
            self._repeat(*_SIGNS[char], start)
        elif char == "\\":
            self._escape()
        elif char == "(":
            self._open(start)
        elif char == ")":
            self._close(start)
        elif char == "|":
            self._end_branch(self.groups[-1])
        elif char == "{":
            counts = _COUNTS.match(self.text, start, self.end)
            if counts and (counts[1] or not self.ecma):
                self.at = counts.end()
                self._repeat(*self.source.counts(counts[1], counts[2], start), start)
            else:
                self._add_character(ord(char))
        elif char == ".":
            self._add(ANY_CHAR if "s" in self.flags else self._within_line())
        elif "m" in self.flags:
            self._assert(self.builder.look(self._within_line(), behind=char == "^", negated=True))
        elif char == "$" and not self.ecma:
            self._assert(self.assertions.end_of_last_line())
        else:
            self._assert(self.assertions.edge(behind=char == "^"))

    def _within_line(self) -> Node:
        return self.builder.chars(charset.complement(unicode.ECMA_LINE_ENDS if self.ecma else _LINE_FEED))

    def _add(self, node: Node) -> None:
        self.groups[-1].items.append(node)
        self.can_repeat = True

    def _assert(self, node: Node) -> None:
        self.groups[-1].items.append(node)
        self.can_repeat = False

    def _add_character(self, code: int) -> None:
        self._add(self.builder.chars(self.with_cases(((code, code),))))

    def _escape(self) -> None:
        letter = self.text[self.at : min(self.at + 1, self.end)]
        if letter in ("b", "B"):
            self.at += 1
            self._assert(self.assertions.boundary(self.shorthand("w"), negated=letter == "B"))
        elif letter in ("A", "Z", "z") and not self.ecma:
            self.at += 1
            self._assert(self.assertions.edge(behind=letter == "A"))
        elif isinstance(meaning := self.escape(in_class=False), int):
            self._add_character(meaning)
        else:
            self._add(self.builder.chars(meaning))

    def _repeat(self, low: int, high: int | None, start: int) -> None:
        if not self.can_repeat:
            sign = self.text[start]
            raise self.source.error(
                f"`{sign}` has nothing to repeat; write `\\{sign}` for the character", start
            )
        self.can_repeat = False
        items = self.groups[-1].items
        body = items[-1]
        items[-1] = self.builder.repeat(body, low, high)
        if self.text.startswith("?", self.at, self.end):
            self.at += 1
            if self.keep_lazy and low != high:
                items[-1] = self.builder.adopt(Lazy(body, low, high), 1, is_open=True)
        elif self.text.startswith("+", self.at, self.end):
            self.at += 1
            if type(body) is not Chars:
                message = "a possessive repeat can be enforced only on one character or class; drop the `+`"
                raise self.source.error(message, start)
            if self.groups[-1].in_lookbehind:
                raise self.source.error("a lookbehind can hold no possessive repeat; drop the `+`", start)
            items[-1] = self.assertions.possessive(body, low, high)

    def _open(self, start: int) -> None:
        form = None
        if self.text.startswith("?", self.at, self.end):
            form = _GROUP.match(self.text, self.at, self.end)
            if not form and self.text.startswith("?P=", self.at, self.end):
                raise self.backreference(start)
            if not form or form[0] == "?)":
                message = "this kind of group is not supported; use `(?:`, `(?P<name>`, a lookaround or flags"
                raise self.source.error(message, start)
            if form["atomic"]:
                raise self.source.error("an atomic group cannot be enforced; use `(?:`", start)
            self.at = form.end()
        if form and form["comment"]:
            return
        if not form or form["ending"] != ")":
            self._begin_group(start, (form and form["look"]) or "")
        if form:
            self._set_flags(form["on"] or "", form["off"] or "")
        self.can_repeat = False

    def _begin_group(self, start: int, look: str = "") -> None:
        self.source.check_depth(len(self.groups), start)
        self.groups.append(_Group(start, self.flags, self.groups[-1].in_lookbehind or "<" in look, look))

    def _set_flags(self, on: str, off: str) -> None:
        flags = self.flags.union(on).difference(off)
        self.flags = flags - {"a"} if "u" in on else flags | {"a"} if "u" in off else flags

    def _close(self, start: int) -> None:
        if len(self.groups) == 1:
            raise self.source.error("this `)` closes nothing; write `\\)` for the character", start)
        group = self.groups.pop()
        self.flags = group.outer_flags
        node = self._body(group)
        if group.look:
            look = self.assertions.lookaround(node, behind="<" in group.look, negated="!" in group.look)
            if look is None:
                message = (
                    "a lookbehind can hold a lookahead, `$` or `\\b` only at its end; move that out of it"
                )
                raise self.source.error(message, group.offset)
            node = look
        self._add(node)

    def _end_branch(self, group: _Group) -> None:
        group.branches.append(self.builder.seq(self.assertions.settle_boundaries(group.items)))
        group.items = []
        self.can_repeat = False

    def _body(self, group: _Group) -> Node:
        self._end_branch(group)
        return self.builder.alt(group.branches)
