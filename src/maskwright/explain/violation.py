"""The answer to "why was this refused?"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from maskwright.errors import place_in, printable

Reason = Literal[
    "mismatch", "incomplete", "special_token", "banned_token", "unknown_token", "finished", "budget"
]
_RULES_SHOWN = 8


@dataclass(frozen=True)
class OpenRule:
    """A rule of a GBNF or Lark grammar that the output is in, with the line that defines it."""

    name: str
    line: int | None
    source: str


@dataclass(frozen=True, kw_only=True)
class Violation:
    """Why a token or a text cannot come next. `str()` is the full report, and `message` one line."""

    reason: Reason
    message: str
    offset: int
    """Bytes of output before the refusal. Special tokens count as their names."""
    token_id: int | None = None
    token_text: str | None = None
    byte: int | None = None
    """The first byte that does not fit, if a byte is the cause."""
    text_before: str = ""
    text_after: str = ""
    """The start of what was refused."""
    expected: tuple[str, ...] = ()
    rule_stack: tuple[OpenRule, ...] = ()
    """Outermost first."""
    instance_path: str | None = None
    schema_pointer: str | None = None
    """The schema that holds `keyword`, as a JSON Pointer into the constraint's source."""
    keyword: str | None = None

    @property
    def line(self) -> int:
        return self.text_before.count("\n") + 1

    @property
    def column(self) -> int:
        return len(self.text_before) - self.text_before.rfind("\n")

    def __str__(self) -> str:
        lines = [f"line {self.line}, column {self.column}: {printable(self.message)}"]
        lines.append(place_in(self.text_before + self.text_after, len(self.text_before))["excerpt"])
        if self.token_id is not None:
            text = "" if self.token_text is None else f" {self.token_text!r}"
            lines.append(f"refused: token {self.token_id}{text}, at byte {self.offset} of the output")
        if self.expected:
            lines.append(f"expected: {printable(', '.join(self.expected))}")
        if self.schema_pointer is not None:
            keyword = "" if self.keyword is None else f"/{self.keyword}"
            lines.append(f"schema: #{printable(self.schema_pointer + keyword)}")
        for rule in self.rule_stack[::-1][:_RULES_SHOWN]:
            place = "" if rule.line is None else f", line {rule.line}: {rule.source[:100]}"
            lines.append(printable(f"in rule {rule.name}{place}"))
        if len(self.rule_stack) > _RULES_SHOWN:
            lines.append(f"in {len(self.rule_stack) - _RULES_SHOWN} more rules")
        return "\n".join(lines)
