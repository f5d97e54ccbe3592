"""A Lark file as written. Expressions are the IR's `Seq`, `Alt`, `Repeat` and `Meet` over these leaves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from maskwright.frontends.builder import Builder
from maskwright.ir.nodes import Node

UNNAMED = "& or ~"
"""The name of a terminal that is written out in a rule. Errors name only those with these signs."""
INDENT, DEDENT = "INDENT", "DEDENT"


@dataclass(slots=True, eq=False)
class Name(Node):
    """A mention of a rule or a terminal, with its arguments if it is a template."""

    name: str
    offset: int
    arguments: Sequence[Node] = ()


@dataclass(slots=True, eq=False)
class TerminalPattern(Node):
    """A string, a range or a regular expression, already through the builder."""

    node: Node
    offset: int
    length: int = 0
    """Of its source, by which Lark breaks ties."""
    literal: str | None = None
    """Its text, if it is a string."""


@dataclass(slots=True, eq=False)
class Embedded(Node):
    """A token reference, a JSON Schema or a nested grammar, which no terminal may hold."""

    node: Node
    offset: int


@dataclass(slots=True, eq=False)
class Definition:
    name: str
    offset: int
    body: Node
    parameters: Sequence[str] = ()
    priority: int = 0
    lazy: bool = False
    """It ends at the first place where it matches."""
    max_tokens: int | None = None
    suffix: Node | None = None
    max_chars: int | None = None
    """Like `suffix`, it is part of `body` once the file has been read."""

    @property
    def has_attribute(self) -> bool:
        """One that changes what it matches, as `capture` does not."""
        return self.lazy or not (self.max_tokens is None and self.suffix is None and self.max_chars is None)

    @property
    def is_terminal(self) -> bool:
        return self.has_attribute or self.name.lstrip("_")[:1].isupper()


@dataclass(slots=True, eq=False)
class File:
    patterns: Builder
    """What its patterns were built by."""
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: list[Definition] = field(default_factory=list)
    mentions: list[Name] = field(default_factory=list)
    """Every `Name` in the file that is not a template's parameter."""
    stops: list[Definition] = field(default_factory=list)
    """The value of each `stop` attribute."""
    allow_initial_skip: bool | None = None
    """Whether ignored text may begin the output, if an option says so."""
    declared: dict[str, str] = field(default_factory=dict)
    """For each name in a `%declare`, whether it is the `INDENT` or the `DEDENT`."""

    @property
    def is_ordered(self) -> bool:
        """Whether its terminals take the match that Python's `re` would, and not just any."""
        return self.patterns.is_ordered
