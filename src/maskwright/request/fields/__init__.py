"""Reads a request's wire format into a `Request`. Each module beside this one knows one family of fields.

The `find_` functions never fail: a field of the wrong shape becomes a constraint that cannot compile. The
guard can then count what a more lenient server might accept. The `read_` functions are for servers, and raise
`RequestError` for such a field.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from maskwright.request.constraint import Constraint, RequestError, select_constraint
from maskwright.request.fields import vllm
from maskwright.request.fields.arguments import options_among, with_options
from maskwright.request.fields.openai import find_formats, member
from maskwright.request.fields.tools import ToolConstraint, find_tools
from maskwright.request.settings import Host, read_overrides

FROM_TOOLS = "_maskwright_from_tools"
"""Among the plugin arguments: a host's adapter saw the host build the constraint from the request's tools."""
_ARGUMENT_FIELDS = ("vllm_xargs", "custom_params")
_STRUCTURED = "structured_outputs"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What a client asked of Maskwright. With both a constraint and tools, the reply may be either."""

    constraint: Constraint | None = None
    tools: ToolConstraint | None = None
    """Tools whose grammar is ours to build. vLLM and SGLang build theirs, and hand it on as `constraint`."""
    may_call_tools: bool = False
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The server's settings that it gives other values, by their names."""
    thinking_budget: int | None = None
    think: bool = False


def read_body(body: Mapping[str, Any], host: Host) -> Request:
    """The parsed JSON of a request to a chat, completions or responses route."""
    found = find_constraints(body, [host.arguments_field])
    tools = next((each for each in found if isinstance(each, ToolConstraint)), None)
    if tools is not None and tools.is_binding:
        # As at OpenAI, a response format is for text, and a reply that must be a call has none.
        formats = ("response_format", "text.format")
        found = [each for each in found if not (each.is_json and each.field.startswith(formats))]
    chosen = select_constraint(found)
    constraint = None if chosen is tools else chosen
    if body.get(vllm.GUIDED_PATTERN) is not None and not (constraint and constraint.is_json):
        message = f"`{vllm.GUIDED_PATTERN}` has no JSON constraint to apply to; leave it out"
        raise RequestError(message, vllm.GUIDED_PATTERN)
    if constraint and tools and not constraint.is_json:
        raise RequestError(
            f"`tools` can be offered beside JSON output, but not `{constraint.field}`", "tools"
        )
    return Request(
        constraint=constraint,
        tools=tools,
        may_call_tools=tools is not None,
        overrides=read_overrides(body.get(host.arguments_field) or {}, host),
        thinking_budget=body.get("thinking_token_budget"),
        think=asks_to_think(body),
    )


def asks_to_think(body: Mapping[str, Any], *, can_think: bool = True) -> bool:
    """The field `think`. A route that cannot honour it passes `can_think=False`."""
    think, budget = body.get("think"), body.get("thinking_token_budget")
    if not isinstance(think, bool | None):
        raise RequestError("`think` must be true or false", "think")
    if think and not can_think:
        raise RequestError("`think` works only on /v1/chat/completions", "think")
    if think and not (budget is None or (type(budget) is int and budget >= 0)):
        raise RequestError("`thinking_token_budget` must be a whole number", "thinking_token_budget")
    return bool(think)


def read_parameters(
    structured: Mapping[str, Any] | None,
    arguments: Mapping[str, Any],
    host: Host,
    thinking_budget: int | None = None,
) -> Request:
    """What a host has made of a request: the keys of its `structured_outputs`, and its plugin arguments."""
    return Request(
        overrides=read_overrides(arguments, host),
        constraint=select_constraint(find_in_parameters(structured, arguments, host)),
        may_call_tools=bool(arguments.get(FROM_TOOLS)),
        thinking_budget=thinking_budget,
    )


def find_in_parameters(
    structured: Mapping[str, Any] | None, arguments: Mapping[str, Any], host: Host
) -> list[Constraint]:
    found = [] if structured is None else [*vllm.find_structured(structured, _STRUCTURED, alone=True)]
    given = [*options_among(structured, _STRUCTURED), *options_among(arguments, host.arguments_field)]
    return with_options(found, vllm.json_options(structured or {}), given)


def find_constraints(
    body: Mapping[str, Any], argument_fields: Iterable[str] = _ARGUMENT_FIELDS
) -> list[Constraint]:
    """Every constraint in a body, each with the request's options, and the tools last."""
    tools, found = find_tools(body), find_formats(body)
    for name, key in vllm.GUIDED_FIELDS.items():
        if body.get(name) is not None:
            found.append(vllm.structured_value(key, body[name], name))
    structured, pattern = body.get(_STRUCTURED), body.get(vllm.GUIDED_PATTERN)
    nested = member(body.get("sampling_params"), _STRUCTURED)
    for field, value in ((_STRUCTURED, structured), (f"sampling_params.{_STRUCTURED}", nested)):
        if value is not None:
            found += list(vllm.find_structured(value, field, alone=not (found or tools)))
    options = vllm.json_options(structured if isinstance(structured, dict) else {}, pattern)
    if found and pattern is not None and pattern != options.get("whitespace_pattern"):
        problem = "must be a string, and agree with `structured_outputs.whitespace_pattern`"
        found.append(Constraint.malformed(pattern, vllm.GUIDED_PATTERN, problem))
    given = [
        each for field in (_STRUCTURED, *argument_fields) for each in options_among(body.get(field), field)
    ]
    return with_options([*found, *tools], options, given)


def upgrade_guided_fields(body: Mapping[str, Any]) -> dict[str, Any] | None:
    """A copy of the body with `guided_*` moved into `structured_outputs`, or `None` if it has none.

    Raises `RequestError` if they are malformed or conflict with another field.
    """
    guided = [name for name in vllm.GUIDED_FIELDS if body.get(name) is not None]
    if not guided:
        return None
    constraints, pattern = find_constraints(body), body.get(vllm.GUIDED_PATTERN)
    select_constraint(constraints)
    dropped = {*vllm.GUIDED_FIELDS, vllm.GUIDED_PATTERN, "guided_decoding_backend"}
    upgraded = {name: value for name, value in body.items() if name not in dropped}
    if any(not each.offers_tools and each.field not in vllm.GUIDED_FIELDS for each in constraints):
        # Some clients send one constraint in both the old field and the new, to suit any server.
        if pattern is not None:
            message = (
                f"`{vllm.GUIDED_PATTERN}` cannot apply to a constraint that is given twice; send it once"
            )
            raise RequestError(message, vllm.GUIDED_PATTERN)
        return upgraded
    if member(body.get("text"), "format") is not None:
        # It can only say "text", yet vLLM would refuse it beside `structured_outputs`.
        upgraded["text"] = {key: value for key, value in body["text"].items() if key != "format"}
    given = body.get(_STRUCTURED) or {}
    structured = {key: value for key, value in given.items() if key in vllm.OPTION_KEYS}
    structured[vllm.GUIDED_FIELDS[guided[0]]] = body[guided[0]]
    if pattern is not None:
        structured["whitespace_pattern"] = pattern
    return {**upgraded, _STRUCTURED: structured}
