"""Reads the parts of a pattern that stand for one character: escapes and bracketed classes."""

from __future__ import annotations

import re
import unicodedata

from maskwright.errors import GrammarError
from maskwright.frontends.regex import unicode
from maskwright.frontends.source import Source, quote
from maskwright.ir import charset
from maskwright.ir.charset import Range, Ranges
from maskwright.ir.nodes import MAX_CODE_POINT

_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8}
_HEX = re.compile(
    r"u(?P<lead>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<trail>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|[xu]\{([0-9a-fA-F]{1,8})\}"
)
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_CONTROL_LETTER = re.compile(r"[A-Za-z]")
_NUMBER = re.compile(r"[0-9]{1,9}")
_NAME = re.compile(r"\{([A-Za-z0-9 -]{1,100})\}")
_PROPERTY = re.compile(r"\{(\^?[A-Za-z0-9_ =:&.-]{1,100})\}|([A-Z])")
_POSIX = re.compile(r"\[:(\^?)([a-z]{1,20}):\]")
_ECMA_GROUP = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]?|(\((?!\?)|\(\?P?<(?![=!]))", re.DOTALL)
# Finding a class's members reads every code point.
_NAMED_CLASS_COST = 25_000


class CharacterReader:
    """A position in the part of `source` from `start` to `end`, and the flags that hold there."""

    has_posix_classes = True

    def __init__(self, source: Source, start: int, end: int, *, ecma: bool, flags: str) -> None:
        self.source = source
        self.text = source.text
        self.work = source.work
        self.start = self.at = start
        self.end = end
        self.ecma = ecma
        self.flags = frozenset(flags)
        self._ecma_groups: list[str] | None = None

    def shorthand(self, letter: str) -> Ranges:
        if self.ecma:
            ranges = unicode.ECMA_SHORTHANDS[letter]
            return self.with_cases(ranges) if letter == "w" else ranges
        return unicode.ASCII_SHORTHANDS[letter] if "a" in self.flags else unicode.shorthand(letter)

    def with_cases(self, ranges: Ranges) -> Ranges:
        """`ranges`, and their other cases if case is ignored here."""
        if "i" not in self.flags:
            return ranges
        others = unicode.other_cases(ranges, ascii_only="a" in self.flags)
        self.work.spend(4 + len(ranges) + len(others))
        return charset.merge((*ranges, *zip(others, others, strict=True)))

    def bracketed_class(self) -> Ranges:
        """Read from just after a `[` to just after its `]`."""
        text, end, opening = self.text, self.end, self.at - 1
        negated = text.startswith("^", self.at, end)
        self.at += negated
        first = self.at
        singles: list[Range] = []
        sets: list[Range] = []
        while not text.startswith("]", self.at, end) or (self.at == first and not self.ecma):
            if self.at >= end:
                raise self.source.error(
                    "this `[` is never closed; add `]`, or write `\\[` for the character", opening
                )
            start = self.at
            members = [self._class_member()]
            if self.at + 1 < end and text[self.at] == "-" and text[self.at + 1] != "]":
                self.at += 1
                low, high = members[0], self._class_member()
                if isinstance(low, int) and isinstance(high, int):
                    if low > high:
                        raise self.source.error(
                            "this range runs backwards; swap its ends, or write `\\-`", start
                        )
                    singles.append((low, high))
                    continue
                members += (ord("-"), high)
            for member in members:
                if isinstance(member, int):
                    singles.append((member, member))
                else:
                    self.work.spend(len(member) // 2)
                    sets += member
        self.at += 1
        ranges = self.with_cases(charset.merge(singles))
        if sets:
            ranges = charset.merge((*ranges, *sets))
        return charset.complement(ranges) if negated else ranges

    def _class_member(self) -> int | Ranges:
        self.work.spend(2)
        char = self.text[self.at]
        has_posix = self.has_posix_classes and not self.ecma
        if char == "[" and has_posix and (posix := _POSIX.match(self.text, self.at, self.end)):
            ranges = self._named_class(f"[[:{posix[2]}:]]", self.at)
            self.at = posix.end()
            return charset.complement(ranges) if posix[1] else ranges
        self.at += 1
        return self.escape(in_class=True) if char == "\\" else ord(char)

    def escape(self, *, in_class: bool) -> int | Ranges:
        """Read from just after a backslash: one code point, or a set that has its cases already."""
        start = self.at - 1
        if self.at >= self.end:
            raise self.source.error("the pattern ends in a backslash; write `\\\\` for the character", start)
        letter = self.text[self.at]
        self.at += 1
        if not (letter.isascii() and letter.isalnum()):
            return ord(letter)
        if letter in "dswDSW":
            ranges = self.shorthand(letter.lower())
            self.work.spend(len(ranges) // 8)
            return ranges if letter.islower() else charset.complement(ranges)
        if letter in _CONTROLS:
            return _CONTROLS[letter]
        if letter.isdigit():
            return self._numbered(start, in_class)
        if (
            letter in "pP"
            and (name := _PROPERTY.match(self.text, self.at, self.end))
            and (name[1] or not self.ecma)
        ):
            self.at = name.end()
            property_name = name[1] or name[2]
            ranges = self._named_class(f"\\p{{{property_name.lstrip('^')}}}", start)
            return charset.complement(ranges) if (letter == "P") != property_name.startswith("^") else ranges
        if letter in "xuU" and (code := self._hexadecimal(start)) is not None:
            return code
        return self._ecma_letter(letter, start, in_class) if self.ecma else self._python_letter(letter, start)

    def _hexadecimal(self, start: int) -> int | None:
        found = _HEX.match(self.text, start + 1, self.end)
        if not found or (self.ecma and found[0].startswith(("U", "x{"))):
            return None
        self.at = found.end()
        if found["lead"]:
            return 0x10000 + (int(found["lead"], 16) - 0xD800 << 10) + int(found["trail"], 16) - 0xDC00
        return self.code_point(found[found.lastindex or 0], start)

    def code_point(self, hexadecimal: str, start: int) -> int:
        code = int(hexadecimal, 16)
        if code > MAX_CODE_POINT:
            raise self.source.error("this escape is past the last code point, U+10FFFF", start)
        return code

    def _numbered(self, start: int, in_class: bool) -> int:
        octal = _OCTAL.match(self.text, start + 1, self.end)
        if not in_class and self.text[start + 1] != "0":
            if self.ecma:
                number = _NUMBER.match(self.text, start + 1, self.end)
                if number and int(number[0]) <= len(self._groups()):
                    raise self.backreference(start)
            elif not octal or len(octal[0]) < 3:
                raise self.backreference(start)
        if not octal:
            return ord(self.text[start + 1])
        self.at = octal.end()
        return int(octal[0], 8)

    def _python_letter(self, letter: str, start: int) -> int:
        if letter == "a":
            return 7
        # `re` refuses these two, but they have one meaning in every engine that knows them.
        if letter == "e":
            return 0x1B
        if letter == "c" and (control := _CONTROL_LETTER.match(self.text, self.at, self.end)):
            self.at += 1
            return ord(control[0]) % 32
        if letter in "gk":
            raise self.backreference(start)
        if letter == "N" and (name := _NAME.match(self.text, self.at, self.end)):
            self.at = name.end()
            try:
                return ord(unicodedata.lookup(name[1]))
            except (KeyError, TypeError):
                raise self.source.error(f"no character is named {quote(name[1])}", start) from None
        forms = {
            "c": "\\cJ",
            "x": "\\x41",
            "u": "\\u0041",
            "U": "\\U00000041",
            "p": "\\p{L}",
            "P": "\\P{L}",
            "N": "\\N{DASH}",
        }
        if letter in forms:
            raise self.source.error(f"this escape is incomplete; write it like `{forms[letter]}`", start)
        raise self.source.error(f"`\\{letter}` is not a known escape; write `\\\\` for a backslash", start)

    def _ecma_letter(self, letter: str, start: int, in_class: bool) -> int:
        """The escapes of Annex B, where an unknown letter stands for itself."""
        following = self.text[self.at : min(self.at + 1, self.end)]
        if letter == "c":
            if following.isascii() and (
                following.isalpha() or (in_class and following in tuple("0123456789_"))
            ):
                self.at += 1
                return ord(following) % 32
            self.at -= 1
            return ord("\\")
        if letter == "k" and any(group != "(" for group in self._groups()):
            raise self.backreference(start)
        if letter in "pP" and following == "{":
            raise self.source.error("this escape is incomplete; write it like `\\p{L}`", start)
        if letter in "AZz" and not in_class:
            message = (
                f"`\\{letter}` is the letter {letter} in ECMA-262 but an anchor elsewhere; write `^` or `$`"
            )
            raise self.source.error(message, start)
        return ord(letter)

    def _groups(self) -> list[str]:
        """How each capturing group opens, which decides whether an ECMA-262 escape refers to one."""
        if self._ecma_groups is None:
            self.work.spend(self.end - self.start)
            self._ecma_groups = [g for g in _ECMA_GROUP.findall(self.text, self.start, self.end) if g]
        self.work.spend(len(self._ecma_groups) // 16)
        return self._ecma_groups

    def _named_class(self, escape: str, start: int) -> Ranges:
        if escape not in self.source.paid_for:
            self.source.paid_for.add(escape)
            self.work.spend(_NAMED_CLASS_COST)
        ranges = unicode.named_class(escape)
        if ranges is None:
            raise self.source.error(
                f"{quote(escape)} is not a Unicode class; try `\\p{{L}}` or `\\p{{Greek}}`", start
            )
        if "a" in self.flags:
            ranges = tuple((low, min(high, 0x7F)) for low, high in ranges if low <= 0x7F)
        self.work.spend(len(ranges) // 8)
        return self.with_cases(ranges)

    def backreference(self, start: int) -> GrammarError:
        message = "a backreference cannot be enforced; write out the alternatives, as in `'a'|\"a\"`"
        return self.source.error(message, start)
