"""Reads an OpenAI `tools` list, in the chat or the Responses form, and its `tool_choice`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from maskwright.errors import GrammarError
from maskwright.frontends import text_formats
from maskwright.frontends.json_schema.repairs import standard_type
from maskwright.frontends.structural_tag.fields import Fields, unknown
from maskwright.frontends.tools import custom
from maskwright.limits import Work

CUSTOM_INPUT = text_formats.INPUT

_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}
_MISPLACED = frozenset({"input_schema", "inputSchema", "schema", "parameter", "params", "properties"})
_NOT_IN_NAMES = frozenset('"\\<>[]｜')


class ListedTool(NamedTuple):
    name: str
    """As the model writes it: with its namespace, joined as vLLM does."""
    definition: Fields
    is_custom: bool

    @property
    def title(self) -> str:
        return f"the tool {self.name[:160]!r}"

    def parameters(self) -> dict[str, Any]:
        """The schema of the arguments, which are always an object."""
        definition = self.definition
        schema = definition.data.get("parameters")
        if schema is None or schema == []:
            for key in _MISPLACED.intersection(definition.data):
                raise definition.error(f"in {self.title}: the schema must stand under `parameters`", key)
            return text_formats.parameters(None) if self.is_custom else _NO_ARGUMENTS
        if schema is True:
            return {"type": "object"}
        if not isinstance(schema, dict):
            raise definition.error(
                f"in {self.title}: must be a JSON Schema, given as an object", "parameters"
            )
        kinds = schema.get("type") or ["object"]
        if isinstance(kinds, str) and standard_type(kinds) == "object":
            return schema
        if not isinstance(kinds, list) or "object" not in map(standard_type, kinds):
            raise definition.error(
                f"in {self.title}: the `type` of the arguments must be object", "parameters"
            )
        return {**schema, "type": "object"}

    def grammar(self) -> Fields | None:
        """A custom tool's `syntax` and `definition`, unless it takes any text."""
        if not self.is_custom or self.definition.data.get("format") is None:
            return None
        return custom.grammar_in(self.definition.child("format"))


@dataclass
class ToolList:
    tools: dict[str, ListedTool] = field(default_factory=dict)
    """Those that a model calls by writing text."""
    faults: list[tuple[str | None, GrammarError]] = field(default_factory=list)
    """Why each of the other entries is malformed, with its name if it has one."""
    hosted: dict[str, None] = field(default_factory=dict)
    """The types of the tools that only their provider can run."""


def read_tools(tools: Any, work: Work) -> ToolList:
    if not isinstance(tools, list):
        raise GrammarError(
            f"expected a list of tools, not {type(tools).__name__}; put a single tool in a list"
        )
    listed = ToolList()
    for tool in _opened(tools, "", "", listed):
        name = tool.name
        work.spend(10 + len(name) // 4)
        try:
            _check(tool)
        except GrammarError as error:
            listed.faults.append((name, error))
            continue
        # No call could say which of the two it is for, so this is a fault of the list.
        if name in listed.tools:
            raise tool.definition.error(f"two tools are named {name[:80]!r}; rename one", "name")
        listed.tools[name] = tool
    return listed


def _check(tool: ListedTool) -> None:
    name = tool.name
    if not name.strip() or not name.isprintable() or not _NOT_IN_NAMES.isdisjoint(name):
        message = f"the tool name {name[:80]!r} cannot be written in a call; use letters, digits, _ . and -"
        raise tool.definition.error(message, "name")
    tool.parameters()
    if tool.is_custom:
        custom.enforced_parameters(tool.definition.data.get("format"), f"{tool.definition.pointer}/format")


def _opened(entries: list[Any], pointer: str, prefix: str, listed: ToolList) -> Iterator[ListedTool]:
    """The tools among the entries and in their namespaces. Any other entry is noted in `listed`."""
    for index, data in enumerate(entries):
        try:
            yield from _tools_of(Fields(data, f"{pointer}/{index}"), prefix, listed)
        except GrammarError as error:
            listed.faults.append((None, error))


def _tools_of(entry: Fields, prefix: str, listed: ToolList) -> Iterator[ListedTool]:
    kind = entry.get("type", str, default="function")
    if kind == "namespace":
        namespace = entry.unwrapped(kind)
        prefix += namespace.get("name", str) + "__"
        yield from _opened(namespace.get("tools", list), f"{namespace.pointer}/tools", prefix, listed)
    elif kind in ("function", "custom"):
        definition = entry.unwrapped(kind)
        namespace_name = definition.get("namespace", str, default="")
        name = prefix + (namespace_name and f"{namespace_name}__") + definition.get("name", str)
        yield ListedTool(name, definition, kind == "custom")
    elif entry.data.get("function") is not None:
        raise entry.error(f"a tool that has a `function` is of type 'function', not {kind[:80]!r}", "type")
    else:
        listed.hosted[kind] = None


def _names_in(entries: list[Fields]) -> tuple[str, ...]:
    """The tools that a `tool_choice` refers to."""
    others = ToolList()
    names = [tool.name for entry in entries for tool in _tools_of(entry, "", others)]
    if others.faults:
        raise others.faults[0][1]
    return tuple(dict.fromkeys(names))


class ToolChoice(NamedTuple):
    """A `tool_choice`. `names` are the tools that may be called, or `None` for all of them."""

    mode: Literal["none", "auto", "required", "named"]
    names: tuple[str, ...] | None = None

    def check_names(self, listed: ToolList) -> None:
        known = {**listed.tools, **{name: None for name, _ in listed.faults if name}}
        for name in self.names or ():
            if name not in known:
                raise GrammarError(f"tool_choice: {unknown('tool', name, known)}")

    def required(self) -> ToolChoice:
        """The calls that this choice allows, without the freedom to make none."""
        names = () if self.mode == "none" else self.names
        return self if self.mode == "named" else ToolChoice("required", names)

    def as_option(self) -> str | dict[str, Any]:
        """As a chat request writes it."""
        if self.names is None:
            return self.mode
        tools = [{"type": "function", "function": {"name": name}} for name in self.names]
        return (
            tools[0] if self.mode == "named" else {"type": "allowed_tools", "mode": self.mode, "tools": tools}
        )


def read_choice(choice: Any) -> ToolChoice:
    """A `tool_choice` of OpenAI's two APIs or of Anthropic's, or the bare name of a tool."""
    if isinstance(choice, dict) and choice.get("type") in ("none", "auto", "any"):
        choice = "required" if choice["type"] == "any" else choice["type"]
    if choice is None or choice in ("auto", "required", "none"):
        return ToolChoice(choice or "auto")
    if isinstance(choice, str):
        return ToolChoice("named", (choice,))
    if not isinstance(choice, dict):
        raise GrammarError("tool_choice must be 'auto', 'required', 'none', or name a tool")
    if choice.get("type") == "allowed_tools":
        allowed = Fields(choice.get("allowed_tools", choice), "/tool_choice")
        mode = allowed.get("mode", str, default="auto")
        if mode not in ("auto", "required"):
            raise allowed.error(unknown("mode", mode, ("auto", "required")), "mode")
        return ToolChoice(mode, _names_in(allowed.children("tools")))
    named = {**choice, "type": "function"} if choice.get("type") == "tool" else choice
    if names := _names_in([Fields(named, "/tool_choice")]):
        return ToolChoice("named", names)
    raise GrammarError(f"tool_choice: only its provider can run a tool of type {choice['type'][:80]!r}")
