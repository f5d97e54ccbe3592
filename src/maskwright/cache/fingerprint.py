"""Names a constraint by what it means, without compiling it.

Callers share whatever is compiled under one fingerprint, so only what cannot matter is left out of it.
"""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from maskwright.cache.recipe import COMPOSED_KINDS, Recipe, read
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import json_schema
from maskwright.limits import DEFAULT_LIMITS, Limits


def fingerprint(
    kind: str, source: Any, options: Mapping[str, Any] | None = None, limits: Limits = DEFAULT_LIMITS
) -> str:
    """The fingerprint that `Grammar.from_<kind>(source, **options)` would have."""
    try:
        return fingerprint_of(read(kind, source, options or {}, limits), limits)
    except RecursionError:
        raise LimitError.past("max_nesting", limits.max_nesting) from None


def fingerprint_of(recipe: Recipe, limits: Limits) -> str:
    kind, source, options = recipe
    if "documents" in options:
        pass  # One of them could refer to an annotation as if it were a schema.
    elif kind == "json_schema":
        source = json_schema.without_annotations(source)
    elif kind == "tools" and isinstance(source, list):
        source = [_bare_tool(tool, limits) for tool in source]
    elif kind == "structural_tag":
        source = _bare_tag(source, limits)
    elif kind in COMPOSED_KINDS:
        source = [part.fingerprint for part in source]
    return digest(kind, source, options)


def digest(*data: Any) -> str:
    """A hash of built-in data. `ascii` tells all such values apart, the same way in every process."""
    return sha256(ascii(data).encode()).hexdigest()


def _bare_tool(tool: Any, limits: Limits) -> Any:
    if not isinstance(tool, dict):
        return tool
    bare = {key: tool[key] for key in sorted(tool) if key != "description" or isinstance(tool[key], dict)}
    if "function" in bare:
        bare["function"] = _bare_tool(bare["function"], limits)
    if "parameters" in bare:
        bare["parameters"] = _bare_schema(bare["parameters"], limits)
    return bare


def _bare_tag(tag: Any, limits: Limits) -> Any:
    if isinstance(tag, list):
        return [_bare_tag(item, limits) for item in tag]
    if not isinstance(tag, dict):
        return tag
    return {
        key: (_bare_schema if key in ("json_schema", "schema") else _bare_tag)(tag[key], limits)
        for key in sorted(tag)
    }


def _bare_schema(schema: Any, limits: Limits) -> Any:
    if not isinstance(schema, dict):
        return schema
    try:
        return json_schema.without_annotations(json_schema.load(schema, limits))
    except GrammarError:
        return schema  # Compiling will say what is wrong, and in which tool.
