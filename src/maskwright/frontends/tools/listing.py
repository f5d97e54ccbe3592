"""Reads an OpenAI `tools` list, in the chat or the Responses form, and its `tool_choice`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


def _names_in(entries: list[Fields]) -> list[str]:
    """The tools that a `tool_choice` refers to."""
    others = ToolList()
    names = [tool.name for entry in entries for tool in _tools_of(entry, "", others)]
    if others.faults:
        raise others.faults[0][1]
    return names


def read_choice(choice: Any, listed: ToolList) -> tuple[str, list[str] | None]:
    """The mode (`auto`, `required`, `none` or `named`), and the tools that it is limited to, if any."""
    if choice is None or choice in ("auto", "required", "none"):
        return choice or "auto", None
    if isinstance(choice, str):
        mode, names = "named", [choice]
    elif not isinstance(choice, dict):
        raise GrammarError("tool_choice must be 'auto', 'required', 'none', or name a tool")
    elif choice.get("type") == "allowed_tools":
        allowed = Fields(choice.get("allowed_tools", choice), "/tool_choice")
        mode = allowed.get("mode", str, default="auto")
        if mode not in ("auto", "required"):
            raise allowed.error(unknown("mode", mode, ("auto", "required")), "mode")
        names = _names_in(allowed.children("tools"))
    else:
        mode, names = "named", _names_in([Fields(choice, "/tool_choice")])
        if not names:
            raise GrammarError(
                f"tool_choice: only its provider can run a tool of type {choice['type'][:80]!r}"
            )
    known = {**listed.tools, **{name: None for name, _ in listed.faults if name}}
    for name in names:
        if name not in known:
            raise GrammarError(f"tool_choice: {unknown('tool', name, known)}")
    return mode, list(dict.fromkeys(names))
