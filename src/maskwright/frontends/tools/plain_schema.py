"""Broken tools in the plain JSON Schema that hosts build for `tool_choice: required`.

vLLM and SGLang use it when their tool parser has no structural tag. It is an array whose items are an `anyOf`
with one branch for each tool, and the tools' `$defs` are moved to its root.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema import CompiledSchema
from maskwright.frontends.structural_tag.arguments import passed_over, relocate
from maskwright.frontends.structural_tag.host_tags import tool_name


def without_broken_tools(schema: Any, parse: Callable[[Any], CompiledSchema]) -> CompiledSchema | None:
    """Compile a schema that `parse` has refused, less its broken tools. `None` if that cannot mend it."""
    branches = _below(schema, "items", "anyOf")
    if not isinstance(branches, list):
        return None

    def with_branches(listed: list[Any]) -> Any:
        return schema | {"items": schema["items"] | {"anyOf": listed}}

    # A broken branch becomes `false`, so that the pointers to the others stay right.
    kept, faults = list(branches), []
    for index, branch in enumerate(branches):
        if (name := tool_name(_below(branch, "properties", "parameters"))) is None:
            continue
        try:
            parse(with_branches([branch]))
        except LimitError:
            raise
        except GrammarError as error:
            error.pointer = re.sub("^/items/anyOf/0", f"/items/anyOf/{index}", error.pointer or "")
            faults.append(relocate(error, "", f"the tool {name[:160]!r}"))
            kept[index] = False
    if not faults or len(faults) == len(branches):
        return None
    compiled = parse(with_branches(kept))
    return compiled._replace(warnings=(*passed_over(faults), *compiled.warnings))


def _below(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
