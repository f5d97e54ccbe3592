"""Cuts GBNF source into lexemes, and reads the characters in its literals and classes."""

from __future__ import annotations

import re

from maskwright.errors import GrammarError
from maskwright.frontends.source import Source
from maskwright.ir import charset
from maskwright.ir.charset import Ranges
from maskwright.ir.nodes import MAX_CODE_POINT

# A name and perhaps a value, as in `lazy` or `max_chars=20`.
ATTRIBUTE = re.compile(r'([a-z_]+)(?:\s*=\s*([\w.+-]+|"[^"\\\n]*"))?')
_ATTRIBUTES = rf"\[\s*{ATTRIBUTE.pattern}(?:\s*,\s*{ATTRIBUTE.pattern}){{0,16}}\s*\]"
LEXEME = re.compile(
    r"""\s*(?:
      (?P<macro>(?:Exclude)?Token\([0-9][0-9, ]*\))
    | (?P<regex>Regex\((?P<pattern>"[^"\\]*(?:\\.[^"\\]*)*")(?:,\s*json_string=(?P<in_string>true|false))?\))
    | (?P<name>[\w-]+)(?P<head>(?:\s*(?P<attributes>"""
    + _ATTRIBUTES
    + r"""))?\s*::=)?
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


def lexemes(source: Source) -> list[re.Match[str]]:
    """All but the comments, then an `end`. The kind of each is its `lastgroup`."""
    found = []
    for lexeme in LEXEME.finditer(source.text):
        source.work.spend(3)
        if lexeme.lastgroup != "comment":
            found.append(lexeme)
        if lexeme.lastgroup == "end":
            break
    return found


def literal_text(written: str, offset: int, source: Source) -> str:
    """The text of the literal at `offset`, from its source `written`, quotes included."""
    return _CHARACTER.sub(lambda found: _unescape(found, offset + 1, source), written[1:-1])


def class_ranges(at: int, end: int, source: Source) -> Ranges:
    """The characters of the class whose brackets stand around `at` to `end`."""
    text = source.text
    source.work.spend(end - at)
    negated = text.startswith("^", at)
    at += negated
    ranges = []
    while at < end:
        start = at
        low, at = high, _ = _class_member(at, end, source)
        if at + 1 < end and text[at] == "-":
            high, at = _class_member(at + 1, end, source)
        if low > high:
            raise source.error("this range runs backwards; swap its ends, or write `\\-`", start)
        ranges.append((low, high))
    merged = charset.merge(ranges)
    return charset.complement(merged) if negated else merged


def _class_member(at: int, end: int, source: Source) -> tuple[int, int]:
    """The code point at `at`, and where the next begins."""
    if found := _CHARACTER.match(source.text, at, end):
        return ord(_unescape(found, 0, source)), found.end()
    return ord(source.text[at]), at + 1


def _unescape(found: re.Match[str], base: int, source: Source) -> str:
    if found["lead"]:
        return bytes.fromhex(found["lead"] + found["trail"]).decode("utf-16-be")
    if found["hex"]:
        code = int(found["hex"][1:], 16)
        if code > MAX_CODE_POINT:
            raise source.error("this escape is past the last code point, U+10FFFF", base + found.start())
        return chr(code)
    char = found["escaped"]
    if char.isalnum() and char not in _CONTROLS:
        raise _bad_escape(char, base + found.start(), source)
    return _CONTROLS.get(char, char)


def _bad_escape(letter: str, offset: int, source: Source) -> GrammarError:
    if digits := {"x": 2, "u": 4, "U": 8}.get(letter):
        return source.error(f"`\\{letter}` takes exactly {digits} hexadecimal digits", offset)
    message = f"`\\{letter}` is not an escape in GBNF; list the characters, or write `\\\\` for a backslash"
    return source.error(message, offset)
