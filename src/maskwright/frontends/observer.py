"""What a caller can learn about the schemas inside a tag or a tool list."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from maskwright.frontends.json_schema import Unenforced
from maskwright.ir.nodes import Node
from maskwright.ir.table import Prelude


@dataclass(frozen=True, slots=True)
class SchemaUse:
    """A part of the output that a schema constrains."""

    schema: Any
    options: Mapping[str, Any]
    pointer: str = ""
    """Where the schema is in the constraint's source."""
    title: str | None = None
    """The tool or the tag that it belongs to."""
    notation: Literal["json", "xml", "text", "lines"] = "json"
    """`xml` is all arguments of a call, `text` a bare string, and `lines` one between optional newlines."""
    within: str = ""
    """For one XML argument, its subschema."""
    path: str = ""
    closer: str = ""


@dataclass(slots=True)
class Observer:
    unenforced: list[Unenforced] = field(default_factory=list)
    """What `lenient` dropped, by its pointer in the whole source."""
    warnings: list[str] = field(default_factory=list)
    label: Callable[[Node, SchemaUse], Node] | None = None
    """Wraps each part that a schema constrains, for explanations."""
    prelude: Prelude | None = None
    """Shared nodes that are already flattened. Starting the table with them saves time."""
