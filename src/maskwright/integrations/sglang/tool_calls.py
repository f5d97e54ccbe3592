"""In the process that takes requests: has SGLang's tool parser build a constraint that enforces arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from maskwright.frontends.tools.listing import ListedTool, read_tools
from maskwright.integrations.patching import Patches, find
from maskwright.limits import Work
from maskwright.request.fields.tools import as_chat_tool
from maskwright.request.host_tools import custom_tool_fields, function_fields

_ENVIRONMENT = "sglang.srt.environ"
_PARAMETER_LEVEL = 2

patches = Patches({f"{_ENVIRONMENT}:Envs": "SGLANG_TOOL_STRICT_LEVEL"})
_sent: ContextVar[Mapping[str, ListedTool] | None] = ContextVar("maskwright_tools_as_sent", default=None)


@contextmanager
def as_sent_in(body: Mapping[str, Any]) -> Iterator[None]:
    """In turning other APIs' tools into a chat's, SGLang loses custom grammars and an unset `strict`."""
    tools = body.get("tools") if isinstance(body.get("tools"), list) else None
    listed = read_tools([as_chat_tool(each) for each in tools or () if isinstance(each, dict)], Work())
    token = _sent.set(listed.tools)
    try:
        yield
    finally:
        _sent.reset(token)


@patches.around("sglang.srt.entrypoints.openai.serving_chat:OpenAIServingChat._effective_tools")
def _enforce_arguments(original: Any, self: Any, request: Any) -> Any:
    """These go to the tool parser. The chat template gets the request's own."""
    return [
        tool.model_copy(update={"function": _to_enforce(tool.function)}) for tool in original(self, request)
    ]


def _to_enforce(function: Any) -> Any:
    # SGLang joins a namespace and a name with a dot.
    sent = _sent.get() or {}
    tool = sent.get(function.name) or sent.get(function.name.replace(".", "__", 1))
    if tool is not None and tool.is_custom:
        return function.model_copy(update=custom_tool_fields(tool.definition.data.get("format")))
    strict = function.strict if tool is None else tool.definition.data.get("strict")
    level = find(f"{_ENVIRONMENT}:envs").SGLANG_TOOL_STRICT_LEVEL
    operator_chose = level.is_set() and level.get() < _PARAMETER_LEVEL
    fields = function_fields(function.name, function.parameters, strict, operator_chose=operator_chose)
    return function.model_copy(update=fields)
