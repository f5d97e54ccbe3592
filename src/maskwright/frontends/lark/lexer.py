"""Cuts Lark source into lexemes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from maskwright.frontends.source import LONGEST_REFORMATTED, Source
from maskwright.ir.nodes import MAX_CODE_POINT
from maskwright.limits import Limits, Work

OPTION_DIRECTIVES = ("%llguidance", "%grammar_options")
_JSON_DIRECTIVES = ("%json", "%regex", *OPTION_DIRECTIVES)
_TAKE_OBJECTS = frozenset({"%lark", *_JSON_DIRECTIVES})

_LEXEME = re.compile(
    r"""[^\S\n]*(?:
      (?P<name>[A-Za-z_][A-Za-z0-9_]*(?:-[A-Za-z0-9_]+){0,64})
    | (?P<string>"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"i?)
    | (?P<newline>\n)\s*
    | (?P<skipped>(?://|\#)[^\n]*|\\[ \t]*\n)
    | (?P<regex>/[^/\\]*(?:\\.[^/\\]*)*/[imslux]*)
    | (?P<number>-?[0-9]+)
    | (?P<token><\[[^<>\]\n]{1,1000}\]>|<[^<>\s]{1,1000}>)
    | (?P<directive>%[a-z_]+)
    | (?P<sign>\.\.|->|.)
    | (?P<end>\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_LEXEME_COST = 4
_PLAIN_KINDS = frozenset({"name", "string", "number", "token"})
_UNCLOSED = {
    '"': 'this string is never closed; add `"`',
    "/": "this regular expression is never closed; add `/`, and the flag `x` if it spans lines",
    "'": "strings take double quotes",
}
_OBJECT_START = re.compile(r"\s*(?=\{)")
_IN_OBJECT = re.compile(r'[{}]|"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", '"': '"', "\\": "\\"}


class LarkLexeme(NamedTuple):
    kind: str
    """A group's name in the pattern above, `object` for a directive's part in braces, or a sign itself."""
    text: str
    offset: int


def lexemes(source: Source, braces: LarkLexeme | None = None) -> Sequence[LarkLexeme]:
    """Those of the file, or of the nested grammar in `braces`, and then an `end`.

    A `newline` ends each line, unless the next begins with `|`.
    """
    if braces:
        return _cut(source, braces.offset + 1, braces.offset + len(braces.text) - 1)
    if len(source.text) > LONGEST_REFORMATTED:
        return _cut(source, 0, len(source.text))
    found, steps = _cut_file(source.text, source.work.limits)
    source.work.spend(steps)
    return found


# A file is cut for its fingerprint, and straight afterwards to be compiled.
@lru_cache(maxsize=1)
def _cut_file(text: str, limits: Limits) -> tuple[Sequence[LarkLexeme], int]:
    """Also gives the work that it took, so that a hit passes and fails the same limits as a miss."""
    source = Source(text, Work(limits))
    before = source.work.left
    return _cut(source, 0, len(text)), before - source.work.left


def _cut(source: Source, at: int, end: int) -> list[LarkLexeme]:
    found: list[LarkLexeme] = []
    while True:
        at = _cut_to_object(source, at, end, found)
        gap = _OBJECT_START.match(source.text, at, end)
        if not gap:
            break
        at = (_end_of_grammar if found[-1].text == "%lark" else _end_of_object)(source, gap.end())
        found.append(LarkLexeme("object", source.text[gap.end() : at], gap.end()))
    if found and found[-1].kind != "newline":
        found.append(LarkLexeme("newline", "\n", at))
    return [*found, LarkLexeme("end", "", at)]


def _cut_to_object(source: Source, at: int, end: int, found: list[LarkLexeme]) -> int:
    """Add lexemes to `found`, as far as a directive's part in braces or else the end. Returns that place."""
    make = tuple.__new__  # Twice as quick as calling the class.
    matches: Iterator[Any] = _LEXEME.finditer(source.text, at, end)
    # One more than the work allows, so that paying for them fails.
    for count, match in enumerate(islice(matches, source.work.left // _LEXEME_COST + 1), 1):  # noqa: B007
        if (kind := match.lastgroup) in _PLAIN_KINDS:
            found.append(make(LarkLexeme, (kind, match[kind], match.start(kind))))
            continue
        text = match[kind]
        if kind == "sign":
            if text in _UNCLOSED:
                raise source.error(_UNCLOSED[text], match.start(kind))
            if text == "|" and found and found[-1].kind == "newline":
                found.pop()
            found.append(make(LarkLexeme, (text, text, match.start(kind))))
        elif kind == "end":
            break
        elif kind != "skipped" and (kind != "newline" or (found and found[-1].kind != "newline")):
            found.append(make(LarkLexeme, (kind, text, match.start(kind))))
            if kind == "regex" and "\n" in text and "x" not in text.rpartition("/")[2]:
                raise source.error(_UNCLOSED["/"], match.start(kind))
            if text in _TAKE_OBJECTS and _OBJECT_START.match(source.text, match.end(), end):
                break
    source.work.spend(_LEXEME_COST * count)
    return int(match.start() if kind == "end" else match.end())


def _end_of_object(source: Source, start: int) -> int:
    depth = 0
    for part in _IN_OBJECT.finditer(source.text, start):
        source.work.spend()
        depth += (part[0] == "{") - (part[0] == "}")
        if not depth:
            return part.end()
    raise source.error("this `{` is never closed; add `}`", start)


def _end_of_grammar(source: Source, start: int) -> int:
    """Goes by lexemes, since a brace may also stand in a comment or a regular expression."""
    depth, at = 0, start
    while (match := _LEXEME.match(source.text, at)) and match.lastgroup != "end":
        source.work.spend(2)
        at = match.end()
        if match["directive"] in _JSON_DIRECTIVES and (gap := _OBJECT_START.match(source.text, at)):
            at = _end_of_object(source, gap.end())
        depth += (match["sign"] == "{") - (match["sign"] == "}")
        source.check_depth(depth, at - 1)
        if not depth:
            return at
    raise source.error("this `{` is never closed; add `}`", start)


def string_value(string: LarkLexeme, source: Source) -> str:
    """The text in a string. As in Lark, an unknown escape keeps its backslash."""
    written = string.text.removesuffix("i")[1:-1]
    if written.isascii() and "\\" not in written:
        return written

    def unescape(escape: re.Match[str]) -> str:
        name = escape[1]
        if name[0] not in "xuU":
            return _ESCAPED.get(name, escape[0])
        if len(name) == 1 or int(name[1:], 16) > MAX_CODE_POINT:
            message = "write this escape like `\\x41`, `\\u0041` or `\\U00000041`, up to U+10FFFF"
            raise source.error(message, string.offset + 1 + escape.start())
        return chr(int(name[1:], 16))

    text = _ESCAPE.sub(unescape, written)
    # A pair of escaped surrogates is one character, as in JSON.
    return (
        text
        if text.isascii()
        else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    )
