"""Reads the arguments of xgrammar's macros, as in `TagDispatch(("<a>", body), excludes=("</b>",))`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from maskwright.frontends.gbnf.lexer import literal_text
from maskwright.frontends.source import Source, quote

ArgumentKind = Literal["string", "number", "boolean", "rule", "list"]

_WANTED: dict[ArgumentKind, str] = {
    "string": "a string in double quotes",
    "number": "a token id",
    "boolean": "`true` or `false`",
    "rule": "the name of a rule",
    "list": "a list in brackets",
}
_TOKEN_ID = re.compile("[0-9]{1,9}")


class Argument(NamedTuple):
    kind: ArgumentKind
    value: Any
    offset: int

    def of_kind(self, kind: ArgumentKind, source: Source) -> Any:
        if self.kind != kind:
            raise source.error(f"expected {_WANTED[kind]} here", self.offset)
        return self.value


@dataclass(slots=True)
class MacroCall:
    name: str
    offset: int
    positional: list[Argument] = field(default_factory=list)
    named: dict[str, Argument] = field(default_factory=dict)


def read_call(lexemes: Sequence[re.Match[str]], at: int, source: Source) -> tuple[MacroCall, int]:
    """The call whose name is `lexemes[at]`, and the index of the lexeme after it."""
    reader = _Reader(lexemes, at + 2, source)
    call = MacroCall(lexemes[at]["name"], lexemes[at].start("name"))
    while not reader.take(")"):
        name = lexemes[reader.at]
        if name.lastgroup == "name" and lexemes[reader.at + 1]["sign"] == "=":
            if name["name"] in call.named:
                raise source.error(f"{quote(name['name'])} is given twice; remove one", name.start("name"))
            reader.at += 2
            call.named[name["name"]] = reader.argument()
        else:
            call.positional.append(reader.argument())
        reader.end_item()
    return call, reader.at


@dataclass(slots=True)
class _Reader:
    lexemes: Sequence[re.Match[str]]
    at: int
    source: Source

    def take(self, sign: str) -> bool:
        found = self.lexemes[self.at]["sign"] == sign
        self.at += found
        return found

    def end_item(self) -> None:
        if self.lexemes[self.at]["sign"] != ")" and not self.take(","):
            raise self.source.error("expected `,` or `)` in the arguments of this macro", self._offset())

    def argument(self) -> Argument:
        offset = self._offset()
        if not self.take("("):
            return self._single()
        # No macro has a list inside a list.
        items = []
        while not self.take(")"):
            items.append(self._single())
            self.end_item()
        return Argument("list", items, offset)

    def _single(self) -> Argument:
        self.source.work.spend(2)
        lexeme, offset = self.lexemes[self.at], self._offset()
        self.at += 1
        if lexeme.lastgroup == "literal":
            return Argument("string", literal_text(lexeme["literal"], offset, self.source), offset)
        if lexeme.lastgroup != "name":
            raise self.source.error("expected a string, a number, `true`, `false` or a rule's name", offset)
        name = lexeme["name"]
        if name in ("true", "false"):
            return Argument("boolean", name == "true", offset)
        return (
            Argument("number", int(name), offset)
            if _TOKEN_ID.fullmatch(name)
            else Argument("rule", name, offset)
        )

    def _offset(self) -> int:
        lexeme = self.lexemes[self.at]
        return lexeme.end() - len(lexeme[0].lstrip())
