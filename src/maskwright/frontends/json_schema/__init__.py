"""JSON Schema: `reader` makes terms, `algebra` does the logic on values, `json_grammar` makes the IR."""

from maskwright.frontends.json_schema.annotations import without_annotations
from maskwright.frontends.json_schema.compiler import (
    CompiledSchema,
    parse,
    parse_checked,
    parse_loaded,
    why_empty,
)
from maskwright.frontends.json_schema.reader import Unenforced
from maskwright.frontends.json_schema.source import load

__all__ = [
    "CompiledSchema",
    "Unenforced",
    "load",
    "parse",
    "parse_checked",
    "parse_loaded",
    "why_empty",
    "without_annotations",
]
