"""The two engines that pydantic checks a `pattern` with: Rust's `regex` crate, and Python's `re` itself.

pydantic has compiled the pattern already. So these readers must agree with the engine on each pattern that it
takes, but need not refuse what it refuses.
"""

from __future__ import annotations

import re

from maskwright.frontends.regex import unicode
from maskwright.frontends.regex.parser import Parser
from maskwright.ir import charset
from maskwright.ir.charset import Ranges
from maskwright.ir.nodes import Chars, Node

_WORD = r"[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]"
_ASCII = ((0, 0x7F),)
_POSIX = re.compile(
    r"\[:(\^?)(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit):\]"
)
_PROPERTY = re.compile(r"([pP])(?:\{([\w .&=:-]{1,100}?)(?:(!)=([\w .&-]{1,100}))?\}|([A-Za-z]))", re.ASCII)
_BRACED_CODE = re.compile(r"U\{([0-9A-Fa-f]{1,8})\}")
_COUNTS = re.compile(r"\{\s*([0-9]+)\s*(?:,\s*([0-9]*)\s*)?\}")
_WORD_EDGE = re.compile(r"[<>]|b\{(?:start|end)(?:-half)?\}")
_GROUP = re.compile(r"\?(?:P?<[^>]+>|(?P<on>[imsuxUR]*)(?:-(?P<off>[imsuxUR]+))?(?P<ending>[:)]))")
_SKIPPED = re.compile(r"(?:\s+|#[^\n]*)*")
_OPERATORS = ("&&", "--", "~~")


class ReParser(Parser):
    """Our Python dialect, but for `[[:alpha:]]`, which `re` reads as plain characters."""

    has_posix_classes = False


class RustParser(Parser):
    _uncertain: Ranges = ()
    """Characters of the class being read that are so new that the crate's Unicode tables may lack them."""

    def shorthand(self, letter: str) -> Ranges:
        if "a" in self.flags:
            return unicode.ASCII_SHORTHANDS[letter]
        if letter == "s":
            return unicode.WHITE_SPACE
        return self._named_class(_WORD if letter == "w" else r"\p{Nd}", self.at)

    def _named_class(self, escape: str, start: int) -> Ranges:
        ranges = super()._named_class(escape, start)
        self._uncertain = charset.merge((*self._uncertain, *unicode.recent_members(escape)))
        return ranges

    def _add(self, node: Node) -> None:
        if self._uncertain and isinstance(node, Chars):
            node = self.builder.chars(_without(tuple(node.ranges), self._uncertain))
        self._uncertain = ()
        super()._add(node)

    def _assert(self, node: Node) -> None:
        self._uncertain = ()
        super()._add(node)

    def _operator(self, char: str, start: int) -> None:
        if char == "$" and "m" not in self.flags:
            self._assert(self.assertions.edge(behind=False))
        elif char == "{" and (counts := _COUNTS.match(self.text, start, self.end)):
            self.at = counts.end()
            self._repeat(*self.source.counts(counts[1], counts[2], start), start)
        else:
            super()._operator(char, start)

    def _repeat(self, low: int, high: int | None, start: int) -> None:
        """Nothing is possessive: `a++` repeats `a+`."""
        items = self.groups[-1].items
        if not items:
            raise self.source.error("this has nothing to repeat", start)
        items[-1] = self.builder.repeat(items[-1], low, high)
        self.at += self.text.startswith("?", self.at, self.end)

    def _open(self, start: int) -> None:
        form = _GROUP.match(self.text, self.at, self.end)
        if form:
            if "R" in (form["on"] or ""):
                raise self.source.error(
                    "the flag `R` is not supported; write `\\r?` where it is needed", start
                )
            self.at = form.end()
        if not form or form["ending"] != ")":
            self._begin_group(start)
        if form:
            self._set_flags(form["on"] or "", form["off"] or "")

    def _escape(self) -> None:
        edge = _WORD_EDGE.match(self.text, self.at, self.end)
        if not edge:
            return super()._escape()
        self.at = edge.end()
        is_start, letter = edge[0] == "<" or "start" in edge[0], self.builder.chars(self.shorthand("w"))
        looks = [self.builder.look(letter, behind=is_start, negated=True)]
        if "half" not in edge[0]:
            looks.append(self.builder.look(letter, behind=not is_start))
        return self._assert(self.builder.seq(looks))

    def escape(self, *, in_class: bool) -> int | Ranges:
        start = self.at - 1
        if code := _BRACED_CODE.match(self.text, self.at, self.end):
            self.at = code.end()
            return self.code_point(code[1], start)
        if name := _PROPERTY.match(self.text, self.at, self.end):
            self.at = name.end()
            property_name = f"{name[2]}={name[4]}" if name[3] else name[2] or name[5].upper()
            ranges = self._named_class(f"\\p{{{property_name}}}", start)
            return charset.complement(ranges) if (name[1] == "P") != bool(name[3]) else ranges
        return super().escape(in_class=in_class)

    def bracketed_class(self, depth: int = 0) -> Ranges:
        """Classes nest. `&&`, `--` and `~~` bind less than a union, and go from left to right."""
        opening = self.at - 1
        self.source.check_depth(len(self.groups) + depth, opening)
        negated = self._takes("^")
        leading = "]" * self._takes("]")
        while self._takes("-"):
            leading += "-"
        ranges = charset.merge((*charset.of(leading), *self._union(opening, depth)))
        while operator := next(filter(self._takes, _OPERATORS), None):
            other = self._union(opening, depth)
            self.work.spend(len(ranges) + len(other))
            if operator == "~~":
                ranges = charset.merge((*_without(ranges, other), *_without(other, ranges)))
            else:
                ranges = _without(ranges, other if operator == "--" else charset.complement(other))
        self.at += 1
        return charset.complement(ranges) if negated else ranges

    def _union(self, opening: int, depth: int) -> Ranges:
        members: list[tuple[int, int]] = []
        while not self._is_next("]", *_OPERATORS):
            if self.at >= self.end:
                raise self.source.error("this `[` is never closed; add `]`", opening)
            member = self._set_member(depth)
            if isinstance(member, int):
                last: int | Ranges = member
                if not self._is_next("--", "-]") and self._takes("-") and not self._is_next("]"):
                    last = self._set_member(depth)
                if not isinstance(last, int) or last < member:
                    raise self.source.error("this class has a range that is not valid", opening)
                member = self.with_cases(((member, last),))
            self.work.spend(2 + len(member) // 2)
            members += member
        return charset.merge(members)

    def _set_member(self, depth: int) -> int | Ranges:
        if posix := _POSIX.match(self.text, self.at, self.end):
            self.at = posix.end()
            everywhere = unicode.named_class(f"[[:{posix[2]}:]]") or ()
            ranges = self.with_cases(_without(everywhere, charset.complement(_ASCII)))
            return charset.complement(ranges) if posix[1] else ranges
        if self._takes("["):
            return self.bracketed_class(depth + 1)
        char = self.text[self.at : self.at + 1]
        self.at += 1
        return self.escape(in_class=True) if char in ("\\", "") else ord(char)

    def _is_next(self, *texts: str) -> bool:
        """The flag `x` skips whitespace and comments inside a class too."""
        if "x" in self.flags and (skipped := _SKIPPED.match(self.text, self.at, self.end)):
            self.at = skipped.end()
        return self.text.startswith(texts, self.at, self.end)

    def _takes(self, text: str) -> bool:
        is_next = self._is_next(text)
        self.at += len(text) * is_next
        return is_next


def _without(ranges: Ranges, others: Ranges) -> Ranges:
    return charset.complement(charset.merge((*charset.complement(ranges), *others)))
