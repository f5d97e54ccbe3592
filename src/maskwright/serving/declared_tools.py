"""The tools that a request declares inside its conversation, which hosts treat like those in `tools`."""

from __future__ import annotations

from typing import Any


def with_all_tools(body: dict[str, Any]) -> dict[str, Any]:
    """The body, with the tools that its conversation declares added to `tools`."""
    declared = []
    for item in _objects_in(body.get("input")):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            declared += _objects_in(item.get("tools"))
    for message in _objects_in(body.get("messages")):
        if message.get("role") in ("root", "system", "developer"):
            declared += _objects_in(message.get("tools"))
        for block in _objects_in(message.get("content")):
            if block.get("type") == "tool_addition" and isinstance(block.get("tool"), dict):
                declared += _objects_in([block["tool"].get("definition")])
    if not declared:
        return body
    # A conversation may declare a tool again in each turn, and the latest stands. Namespaces add up.
    tools = [*_objects_in(body.get("tools")), *declared]
    latest = {
        str(tool["name"]) if "name" in tool and "tools" not in tool else index: tool
        for index, tool in enumerate(tools)
    }
    return {**body, "tools": list(latest.values())}


def _objects_in(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
