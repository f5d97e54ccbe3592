"""In the API server's process: has vLLM's tool parser build a constraint that enforces arguments."""

from __future__ import annotations

import functools
from typing import Any

from maskwright.integrations.patching import Patches, find
from maskwright.integrations.vllm.common import HOST, installed_series
from maskwright.integrations.vllm.front_end import as_bad_request
from maskwright.request.host_tools import custom_tool_fields, function_fields

# Before this release, `--tool-strict-level auto` cannot be told from leaving the flag out.
_FLAG_IS_UNSET_BY_DEFAULT = (0, 35)

patches = Patches({})


@patches.around("vllm.parser.abstract_parser:DelegatingParser.adjust_request")
def _enforce_arguments(original: Any, self: Any, request: Any) -> Any:
    if not (tools := request.tools):
        return original(self, request)
    level = getattr(self, "tool_strict_level", None)
    operator_chose = level is not None and (level > 0 or installed_series() >= _FLAG_IS_UNSET_BY_DEFAULT)
    with as_bad_request():
        request.tools = [_to_enforce(tool, operator_chose) for tool in tools]
    try:
        adjusted = original(self, request)
    finally:
        request.tools = tools
    adjusted.tools = tools
    return adjusted


def _to_enforce(tool: Any, operator_chose: bool) -> Any:
    if function := getattr(tool, "function", None):
        return tool.model_copy(update={"function": _function_to_enforce(function, operator_chose)})
    if tool.type == "function":
        return _function_to_enforce(tool, operator_chose)
    if tool.type == "namespace":
        return tool.model_copy(update={"tools": [_to_enforce(each, operator_chose) for each in tool.tools]})
    # Older releases do not show the model a custom tool at all.
    if tool.type == "custom" and hasattr(find("vllm.tool_parsers.utils"), "custom_tool_parameters"):
        fields = custom_tool_fields(tool.model_dump().get("format"))
        return find("openai.types.responses:FunctionTool")(type="function", name=tool.name, **fields)
    return tool


def _function_to_enforce(function: Any, operator_chose: bool) -> Any:
    strict = getattr(function, "strict", None)
    fields = function_fields(function.name, function.parameters, strict, operator_chose=operator_chose)
    return function.model_copy(update=fields)


@patches.around("vllm.parser.parser_manager:ParserManager.get_parser")
def _check_parser(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Each of the server's routes asks for its parser as it starts."""
    parser = original(*args, **kwargs)
    tool_parser = getattr(parser, "tool_parser_cls", None)
    if tool_parser is not None and getattr(tool_parser, "structural_tag_model", None) is None:
        _warn_of(tool_parser.__name__)
    return parser


@functools.cache
def _warn_of(parser_name: str) -> None:
    HOST.logger.warning(
        "vLLM builds no structural tag for %s, so Maskwright may not be asked to enforce a tool call, "
        "above all one that the model is free to make",
        parser_name,
    )
