"""`tools` and `tool_choice`, as OpenAI's two APIs and Anthropic's write them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from maskwright.errors import GrammarError
from maskwright.frontends.tools.listing import ToolChoice, read_choice
from maskwright.request.constraint import Constraint
from maskwright.request.fields.openai import member


@dataclasses.dataclass(frozen=True)
class ToolConstraint(Constraint):
    """A request's `tools`. Its `choice` is among the options too, as `Grammar.from_tools` takes it."""

    choice: ToolChoice = dataclasses.field(kw_only=True)
    offers_tools = True

    @property
    def defining_source(self) -> list[dict[str, Any]]:
        """The named tool, or else all of them in the order of their names."""
        named = (self.choice.names or ()) if self.choice.mode == "named" else ()
        return [tool for tool in self.source if _name_of(tool) in named] or sorted(self.source, key=_name_of)

    @property
    def is_binding(self) -> bool:
        return self.choice.mode != "auto"

    @property
    def binding_field(self) -> str:
        return "tool_choice"

    def required(self) -> ToolConstraint:
        """The same tools, of which one must be called."""
        choice = self.choice.required()
        options = {**self.options, "tool_choice": choice.as_option()}
        return dataclasses.replace(self, choice=choice, options=options)


def find_tools(body: Mapping[str, Any]) -> list[Constraint]:
    """One constraint if the model may call a tool, and otherwise none."""
    tools, given_choice = body.get("tools"), body.get("tool_choice")
    if tools is None and given_choice is None:
        return []
    try:
        choice = read_choice(given_choice)
    except GrammarError:
        choice = None
    # Only in Python may a bare string name a tool.
    if choice is None or (choice.mode == "named" and isinstance(given_choice, str)):
        problem = "must be none, auto, required or a named function"
        return [Constraint.malformed([given_choice, tools], "tool_choice", problem)]
    if choice.mode == "none" or (choice.mode == "auto" and tools in (None, [])):
        return []
    if not isinstance(tools, list) or not tools or not all(isinstance(tool, dict) for tool in tools):
        return [Constraint.malformed(tools, "tools", "must be a list of one or more tools")]
    options = {"tool_choice": choice.as_option(), "parallel": body.get("parallel_tool_calls") is not False}
    if (most := body.get("max_tool_calls")) is not None:
        options["max_calls"] = most
    return [ToolConstraint("tools", [as_chat_tool(tool) for tool in tools], "tools", options, choice=choice)]


def as_chat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """The Responses API and Anthropic's hold a function's fields directly in the tool; a chat nests them."""
    if "function" in tool or not (tool.get("type") == "function" or "input_schema" in tool):
        return tool
    function = {key: value for key, value in tool.items() if key not in ("type", "input_schema")}
    if "input_schema" in tool:
        function["parameters"] = tool["input_schema"]
    return {"type": "function", "function": function}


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


def _name_of(tool: dict[str, Any]) -> str:
    name = member(tool.get("function"), "name")
    return name if isinstance(name, str) else ""
