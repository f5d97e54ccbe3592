"""GBNF, the grammar notation of llama.cpp, with the spellings that xgrammar adds."""

from __future__ import annotations

import re

from maskwright.errors import GrammarError, place_in
from maskwright.frontends import regex
from maskwright.frontends.json_text import UNESCAPED
from maskwright.frontends.normalise.builder import Builder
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
from maskwright.ir import charset
from maskwright.ir.nodes import ANY_CHAR, EMPTY_TEXT, MAX_CODE_POINT, NOTHING, Meet, Node, Repeat, Rule
from maskwright.limits import Work

_LEXEME = re.compile(
    r"""\s*(?:
      (?P<macro>(?:Exclude)?Token\([0-9][0-9, ]*\))
    | (?P<regex>Regex\((?P<pattern>"[^"\\]*(?:\\.[^"\\]*)*")(?:,\s*json_string=(?P<in_string>true|false))?\))
    | (?P<name>[\w-]+)(?P<head>\s*::=)?
    | (?P<literal>"[^"\\]*(?:\\.[^"\\]*)*")
    | (?P<class>\[[^\]\\]*(?:\\.[^\]\\]*)*\])
    | (?P<counts>\{\s*(?=[0-9,])(?P<low>[0-9]*)\s*(?:,\s*(?:(?P<high>[0-9]+)\s*|(?P<open>-1\s*|)))?\})
    | (?P<token>!?<[^<>\n]{1,1000}>)
    | (?P<comment>\#[^\n]*)
    | (?P<sign>\(=|.)
    | (?P<end>\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = re.compile(
    r"\\u(?P<lead>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<trail>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|\\(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\\(?P<escaped>.)",
    re.DOTALL,
)
_CONTROLS = {
    "0": "\0",
    "a": "\a",
    "b": "\b",
    "t": "\t",
    "n": "\n",
    "v": "\v",
    "f": "\f",
    "r": "\r",
    "e": "\x1b",
}
_MISTAKES = {
    '"': 'this literal is never closed; add `"`',
    "[": "this class is never closed; add `]`",
    "{": "a count is written like `{3}`, `{3,}` or `{3,5}`",
    "'": "literals take double quotes",
    "/": "GBNF has no regular expressions, and its comments begin with `#`",
    ":": "a rule is written `name ::= ...`",
    "=": "a rule is written `name ::= ...`",
    ",": "a comma needs quotes; of xgrammar's macros, only `Regex`, `Token` and `ExcludeToken` work",
    "<": "a token reference is written like `<think>` or `<[7]>`",
}


def parse(text: str, work: Work, *, root: str = "root") -> Node:
    return _Parser(text, work).grammar(root, traced=False)[0]


def trace(text: str, work: Work, *, root: str = "root") -> tuple[Node, list[Rule]]:
    """The same language, with each rule in a `Label` whose tag is its index in the list."""
    return _Parser(text, work).grammar(root, traced=True)


def without_formatting(text: str) -> list[str]:
    """A key for `text` that spacing, comments and line ends do not change. It never raises."""
    if len(text) > LONGEST_REFORMATTED:
        return ["", text]
    spellings = []
    for lexeme in _LEXEME.finditer(clean(text)):
        kind = lexeme.lastgroup or ""
        if kind == "sign" and lexeme[kind] in _MISTAKES:
            return ["", text]
        if kind == "head":
            spellings.append(lexeme["name"] + "::=")
        elif kind not in ("comment", "end"):
            spellings.append(lexeme[kind].replace(" ", "") if kind == "counts" else lexeme[kind])
    return spellings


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

    def grammar(self, root: str, *, traced: bool) -> tuple[Node, list[Rule]]:
        for lexeme in _LEXEME.finditer(self.source.text):
            self.source.work.spend(3)
            kind = lexeme.lastgroup or ""
            if kind == "head":
                self._begin_rule(lexeme["name"], lexeme.start("name"))
            elif kind not in ("comment", "end"):
                self._read(kind, lexeme)
        self._end_rule()
        for name, offset in self.first_use.items():
            if name not in self.defined:
                raise undefined(name, offset, self.defined, self.source, "define it, or put it in quotes")
        if root not in self.defined:
            raise no_start(str(root), "root", self.defined, self.source)
        rules = [self.rules[name] for name in self.defined]
        return finish(self.rules[root], rules, self.source, self.builder, traced=traced), rules

    def _rule(self, name: str) -> Rule:
        return self.rules.get(name) or self.rules.setdefault(name, Rule(name, NOTHING))

    def _begin_rule(self, name: str, offset: int) -> None:
        self._end_rule()
        if name in self.defined:
            raise self.source.error(f"{quote(name)} is defined twice; join the two with `|`", offset)
        self.current = self._rule(name)
        self.current.offset = self.defined[name] = offset
        self.groups = [Group(offset)]

    def _end_rule(self) -> None:
        if len(self.groups) > 1:
            raise self.source.error("this `(` is never closed; add `)`", self.groups[-1].offset)
        if self.current:
            self.current.body = self.groups[0].close()

    def _read(self, kind: str, lexeme: re.Match[str]) -> None:
        spelling, offset = lexeme[kind], lexeme.start(kind)
        if not self.groups:
            raise self.source.error('a grammar begins with a rule, as in `root ::= "yes" | "no"`', offset)
        items = self.groups[-1].items
        if kind == "name":
            self.first_use.setdefault(spelling, offset)
            items.append(self._rule(spelling))
        elif kind == "literal":
            items.append(self.builder.text(self._literal(spelling, offset)))
        elif kind == "regex":
            items.append(self._regex(lexeme))
        elif kind == "class":
            items.append(self._class(offset + 1, lexeme.end() - 1))
        elif kind in ("token", "macro"):
            if kind == "macro":
                name, ids = spelling[:-1].split("(")
                spelling = f"<[{ids}]>" if name == "Token" else f"!<[{ids}]>"
            token = token_reference(spelling.lstrip("!"), offset, self.source, negated=spelling[0] == "!")
            items.append(self.builder.adopt(token, 1))
        elif kind == "counts":
            high = lexeme["high"] if lexeme["open"] is None else ""
            self._repeat(*self.source.counts(lexeme["low"], high, offset), offset)
        else:
            self._sign(spelling, offset)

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

    def _literal(self, spelling: str, offset: int) -> str:
        return _CHARACTER.sub(lambda found: self._unescape(found, offset + 1), spelling[1:-1])

    def _regex(self, macro: re.Match[str]) -> Node:
        """xgrammar's `Regex("...")`. With `json_string` it stands between quotes, so it spells no escape."""
        build, offset = self.builder, macro.start("pattern")
        pattern = self._literal(macro["pattern"], offset)
        try:
            node = regex.build(pattern, build, ecma=True)
        except GrammarError as error:
            vars(error).update(place_in(self.source.text, offset))
            raise
        if macro["in_string"] != "true" or node is NOTHING:
            return node
        return build.adopt(Meet((node, build.repeat(build.chars(UNESCAPED)))), build.shortest[node])

    def _class(self, at: int, end: int) -> Node:
        text = self.source.text
        self.source.work.spend(end - at)
        negated = text.startswith("^", at)
        at += negated
        ranges = []
        while at < end:
            start = at
            low, at = high, _ = self._class_member(at, end)
            if at + 1 < end and text[at] == "-":
                high, at = self._class_member(at + 1, end)
            if low > high:
                raise self.source.error("this range runs backwards; swap its ends, or write `\\-`", start)
            ranges.append((low, high))
        merged = charset.merge(ranges)
        return self.builder.chars(charset.complement(merged) if negated else merged)

    def _class_member(self, at: int, end: int) -> tuple[int, int]:
        """The code point at `at`, and where the next begins."""
        if found := _CHARACTER.match(self.source.text, at, end):
            return ord(self._unescape(found, 0)), found.end()
        return ord(self.source.text[at]), at + 1

    def _unescape(self, found: re.Match[str], base: int) -> str:
        if found["lead"]:
            return bytes.fromhex(found["lead"] + found["trail"]).decode("utf-16-be")
        if found["hex"]:
            code = int(found["hex"][1:], 16)
            if code > MAX_CODE_POINT:
                raise self.source.error(
                    "this escape is past the last code point, U+10FFFF", base + found.start()
                )
            return chr(code)
        char = found["escaped"]
        if char.isalnum() and char not in _CONTROLS:
            raise self._bad_escape(char, base + found.start())
        return _CONTROLS.get(char, char)

    def _bad_escape(self, letter: str, offset: int) -> GrammarError:
        if digits := {"x": 2, "u": 4, "U": 8}.get(letter):
            return self.source.error(f"`\\{letter}` takes exactly {digits} hexadecimal digits", offset)
        message = (
            f"`\\{letter}` is not an escape in GBNF; list the characters, or write `\\\\` for a backslash"
        )
        return self.source.error(message, offset)
