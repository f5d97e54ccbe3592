"""Reads the constraints in a request body, for the guard and the servers alike.

Reading never fails: a field of the wrong shape becomes a constraint that cannot compile. The guard can
then count what a more lenient server might accept, while a server turns it into a 400.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from maskwright.compiler.fingerprint import digest, fingerprint
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError, printable
from maskwright.frontends.kinds import KINDS, kind_for
from maskwright.limits import DEFAULT_LIMITS, Limits
from maskwright.serving.options import ARGUMENT_FIELDS, OPTION_TYPES, Requested, requested_in, under_defaults
from maskwright.settings import UnfitValue, checked

_MALFORMED = "malformed"
_UNUSED = "has no JSON Schema to apply to; leave it out"
_ANY_OBJECT = {"type": "object"}

# For each key of `structured_outputs` that holds a constraint: its kind, its types, and their name.
_STRUCTURED_KEYS: dict[str, tuple[str, tuple[type, ...], str]] = {
    "json": ("json_schema", (dict, str, bool), "a JSON Schema, as an object or as text"),
    "regex": ("regex", (str,), "a string"),
    "choice": ("choice", (list,), "a list of strings"),
    "grammar": ("grammar", (str,), "a string of GBNF or Lark"),
    "json_object": ("json_schema", (bool,), "true"),
    "structural_tag": ("structural_tag", (dict, str), "a structural tag, as an object or as text"),
}
_OPTION_KEYS = {
    "disable_any_whitespace": bool,
    "disable_additional_properties": bool,
    "whitespace_pattern": str,
}
_GUIDED_FIELDS = {f"guided_{key}": key for key in ("json", "regex", "choice", "grammar")}
_GUIDED_PATTERN = "guided_whitespace_pattern"


class RequestError(GrammarError):
    """A request's constraint fields have the wrong shape, or conflict. `field` is OpenAI's `param`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


@dataclasses.dataclass(frozen=True)
class Constraint:
    """One constraint of a request, not yet compiled."""

    kind: str
    """json_schema, regex, choice, grammar, structural_tag or tools; or malformed, with a `problem`."""
    source: Any
    """As the request gave it, but that tools always have the shape of a chat request."""
    field: str
    """Where it is in the body, such as `response_format.json_schema.schema`."""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Keyword arguments for `Grammar.from_<kind>`."""
    problem: str | None = None
    offers_tools: ClassVar[bool] = False

    def fingerprint(self) -> str:
        """The same for constraints that differ only in formatting, annotations or the order of tools.

        One that cannot be read is named by its text. Raises `RequestError` only if that is nested too deeply.
        """
        if self.problem is None:
            with contextlib.suppress(GrammarError, TypeError):
                return fingerprint(self.kind, self.defining_source, self.options)
        try:
            return digest(self.kind, self.source, self.options)
        except RecursionError:
            raise RequestError(f"`{self.field}` is nested too deeply", self.field) from None

    @property
    def defining_source(self) -> Any:
        """The part of the source that decides which outputs are valid."""
        return self.source

    @property
    def is_json(self) -> bool:
        """The output is one JSON document and nothing else."""
        owner = KINDS.get(self.kind)
        return owner is not None and owner.whole_schema(self.source, self.options) is not None

    @property
    def is_binding(self) -> bool:
        """False if the model is free to write something else."""
        return True

    @property
    def binding_field(self) -> str:
        """The field to name when this constraint conflicts with another."""
        return self.field

    def with_options(self, options: Mapping[str, Any]) -> Constraint:
        """With those of the options that apply to it, wherever it has none of its own."""
        if self.problem is not None or not options:
            return self
        taken = kind_for(self.kind, self.source).options
        applicable = {name: value for name, value in options.items() if name in taken}
        return dataclasses.replace(self, options=under_defaults(self.options, applicable))

    def for_server(self, options: Mapping[str, Any]) -> Constraint:
        """With a server's options, under the request's. It has a model write, so that is the default."""
        return self.with_options({"for_writing": True, **options})

    def check(self) -> None:
        """Raise `RequestError` if the field has the wrong shape."""
        if self.problem is not None:
            raise RequestError(f"`{self.field}` {self.problem}", self.field)

    def compile(self, *, limits: Limits = DEFAULT_LIMITS) -> Grammar:
        """The grammar, or a `GrammarError`."""
        self.check()
        build = getattr(Grammar, f"from_{self.kind}")
        grammar: Grammar = build(self.source, limits=limits, **self.options)
        return grammar


class _ToolConstraint(Constraint):
    """A request's `tools`, with its `tool_choice` among the options."""

    offers_tools = True

    @property
    def defining_source(self) -> list[dict[str, Any]]:
        """The named tool, or else all of them in the order of their names."""
        named = _tool_name(self.options["tool_choice"])
        chosen = [tool for tool in self.source if _tool_name(tool) == named] if named else []
        return chosen or sorted(self.source, key=_tool_name)

    @property
    def is_binding(self) -> bool:
        """False for tools that the model is free not to call."""
        choice = self.options.get("tool_choice")
        allowed = _member(choice, "allowed_tools") or choice
        return choice != "auto" and _member(allowed, "mode") != "auto"

    @property
    def binding_field(self) -> str:
        return "tool_choice"


def find_constraints(
    body: Mapping[str, Any], argument_fields: Iterable[str] = ARGUMENT_FIELDS
) -> list[Constraint]:
    """Every constraint in the parsed body of a chat, completions or responses request, tools last.

    Each has the request's options. `argument_fields` are where a host takes arguments for plugins.
    """
    options, tools = json_options(body), _tool_constraints(body)
    found = [*_output_constraints(body, options, beside_tools=bool(tools)), *tools]
    requested = list(requested_in(body, argument_fields))
    if not (options or requested):
        return found
    faults = [fault for each in requested if (fault := _add_option(options, each))]
    found = [each.with_options(options) for each in found]
    if not (faults or any(each.problem for each in found)):
        faults = [
            _malformed(each.value, each.field, _UNUSED) for each in requested if _is_unused(each, found)
        ]
    return [*faults, *found]


def select_constraint(constraints: list[Constraint]) -> Constraint | None:
    """The one constraint that a server must apply, or `RequestError` if one is malformed or two conflict.

    Tools that the model is free not to call give way to a constraint on the whole output.
    """
    for constraint in constraints:
        constraint.check()
    binding = [each for each in constraints if each.is_binding] or constraints
    for other in binding[1:]:
        if other.fingerprint() != binding[0].fingerprint():
            names = f"`{binding[0].field}` and `{other.binding_field}`"
            raise RequestError(f"{names} both constrain the output; send only one of them", other.field)
    return binding[0] if binding else None


def upgrade_guided_fields(body: Mapping[str, Any]) -> dict[str, Any] | None:
    """A copy of the body with `guided_*` moved into `structured_outputs`, or None if it has none.

    Raises `RequestError` if they are malformed or conflict with another field.
    """
    guided = [name for name in _GUIDED_FIELDS if body.get(name) is not None]
    if not guided:
        return None
    constraints = find_constraints(body)
    select_constraint(constraints)
    dropped = {*_GUIDED_FIELDS, _GUIDED_PATTERN, "guided_decoding_backend"}
    upgraded = {name: value for name, value in body.items() if name not in dropped}
    if any(not each.offers_tools and each.field not in _GUIDED_FIELDS for each in constraints):
        # Some clients send one constraint in both the old field and the new, to suit any server.
        if body.get(_GUIDED_PATTERN) is not None:
            message = f"`{_GUIDED_PATTERN}` cannot apply to a constraint that is given twice; send it once"
            raise RequestError(message, _GUIDED_PATTERN)
        return upgraded
    if _member(body.get("text"), "format") is not None:
        # It can only say "text", yet vLLM would refuse it beside `structured_outputs`.
        upgraded["text"] = {key: value for key, value in body["text"].items() if key != "format"}
    given = body.get("structured_outputs") or {}
    structured = {key: value for key, value in given.items() if key in _OPTION_KEYS or key in OPTION_TYPES}
    structured[_GUIDED_FIELDS[guided[0]]] = body[guided[0]]
    if body.get(_GUIDED_PATTERN) is not None:
        structured["whitespace_pattern"] = body[_GUIDED_PATTERN]
    return {**upgraded, "structured_outputs": structured}


def _malformed(source: Any, field: str, problem: str) -> Constraint:
    return Constraint(_MALFORMED, source, field, problem=problem)


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def json_options(body: Mapping[str, Any]) -> dict[str, Any]:
    """vLLM's options for JSON, under the names that `Grammar` gives them."""
    structured = body.get("structured_outputs")
    options: dict[str, Any] = {}
    if structured is None and _GUIDED_PATTERN not in body:
        return options
    if _member(structured, "disable_additional_properties") is True:
        options["extra_keys"] = False
    pattern = _member(structured, "whitespace_pattern")
    if pattern is None:
        pattern = body.get(_GUIDED_PATTERN)
    if _member(structured, "disable_any_whitespace") is True:
        options["whitespace"] = "compact"
    if isinstance(pattern, str):
        options["whitespace_pattern"] = pattern
    return options


def _add_option(options: dict[str, Any], requested: Requested) -> Constraint | None:
    """Returns what is wrong with it, if anything."""
    name, field, given = requested
    try:
        value = checked(OPTION_TYPES[name], given)
    except UnfitValue as unfit:
        return _malformed(given, field, f"must be {unfit}")
    if options.setdefault(name, value) != value:
        return _malformed(given, field, "contradicts another field; give the option once")
    return None


def _is_unused(requested: Requested, constraints: list[Constraint]) -> bool:
    # A client may send the first with every request. The second is vLLM's, and may stand beside a regex.
    if requested.name == "for_writing" or requested.field == "structured_outputs.whitespace_pattern":
        return False
    return not any(requested.name in each.options for each in constraints)


def _output_constraints(
    body: Mapping[str, Any], options: dict[str, Any], *, beside_tools: bool
) -> list[Constraint]:
    found: list[Constraint] = []
    for field, value in (
        ("response_format", body.get("response_format")),
        ("text.format", _member(body.get("text"), "format")),
        # vLLM also serves Anthropic's messages, which must not be a way round the guard.
        ("output_config.format", _member(body.get("output_config"), "format")),
    ):
        if value is not None and (_member(value, "type") != "text" or _has_schema(value)):
            found.append(_response_format(value, field))
    for name, key in _GUIDED_FIELDS.items():
        if body.get(name) is not None:
            found.append(_structured_value(key, body[name], name))
    for field, value in (
        ("structured_outputs", body.get("structured_outputs")),
        ("sampling_params.structured_outputs", _member(body.get("sampling_params"), "structured_outputs")),
    ):
        if value is not None:
            found.extend(list(_structured_outputs(value, field, alone=not (found or beside_tools))))
    pattern = body.get(_GUIDED_PATTERN)
    if found and pattern is not None and pattern != options.get("whitespace_pattern"):
        problem = "must be a string, and agree with `structured_outputs.whitespace_pattern`"
        found.append(_malformed(pattern, _GUIDED_PATTERN, problem))
    return found


def _has_schema(response_format: dict[str, Any]) -> bool:
    return response_format.get("json_schema") is not None or response_format.get("schema") is not None


def _response_format(value: Any, field: str) -> Constraint:
    format_type = _member(value, "type")
    if format_type == "json_schema":
        # Chat nests the schema in `json_schema`; responses hold it directly.
        nested = field == "response_format"
        schema = _member(value.get("json_schema") if nested else value, "schema")
        place = f"{field}.json_schema.schema" if nested else f"{field}.schema"
        if isinstance(schema, (dict, bool)):
            return Constraint("json_schema", schema, place)
        return _malformed(value, place, "must be a JSON Schema object")
    if format_type in ("json_object", "text") and _has_schema(value):
        return _malformed(value, field, 'has a schema, so its `type` must be "json_schema"')
    if format_type == "json_object":
        return _structured_value("json_object", True, field)
    if format_type == "structural_tag":
        return Constraint("structural_tag", value, field)
    known = "text, json_object, json_schema or structural_tag"
    return _malformed(value, field, f"must be an object whose `type` is {known}")


def _structured_outputs(value: Any, field: str, *, alone: bool) -> Iterator[Constraint]:
    if not isinstance(value, dict):
        yield _malformed(value, field, "must be an object")
        return
    given = {key: item for key, item in value.items() if item is not None}
    if given.get("json_object") is False:
        del given["json_object"]
    for key, item in given.items():
        if key in _OPTION_KEYS and not isinstance(item, _OPTION_KEYS[key]):
            expected = "true or false" if _OPTION_KEYS[key] is bool else "a string"
            yield _malformed(value, f"{field}.{key}", f"must be {expected}")
            return
        if key not in _OPTION_KEYS and key not in _STRUCTURED_KEYS and key not in OPTION_TYPES:
            known = ", ".join({**_STRUCTURED_KEYS, **_OPTION_KEYS, **OPTION_TYPES})
            yield _malformed(value, field, f"has the unknown key `{printable(key[:60])}`; it takes {known}")
            return
    keys = [key for key in given if key in _STRUCTURED_KEYS]
    if alone and not keys:
        yield _malformed(value, field, f"must hold one of {', '.join(_STRUCTURED_KEYS)}")
    for key in keys:
        yield _structured_value(key, given[key], f"{field}.{key}")


def _structured_value(key: str, value: Any, field: str) -> Constraint:
    kind, types, expected = _STRUCTURED_KEYS[key]
    if type(value) not in types or (key == "choice" and not all(isinstance(each, str) for each in value)):
        return _malformed(value, field, f"must be {expected}")
    return Constraint(kind, _ANY_OBJECT if key == "json_object" else value, field)


def _tool_constraints(body: Mapping[str, Any]) -> list[Constraint]:
    tools, given_choice = body.get("tools"), body.get("tool_choice")
    if tools is None and given_choice is None:
        return []
    choice = _tool_choice(given_choice)
    if choice == "none" or (choice == "auto" and tools in (None, [])):
        return []
    if choice is None:
        return [
            _malformed(
                [given_choice, tools], "tool_choice", "must be none, auto, required or a named function"
            )
        ]
    if not isinstance(tools, list) or not tools or not all(isinstance(tool, dict) for tool in tools):
        return [_malformed(tools, "tools", "must be a list of one or more tools")]
    options = {"tool_choice": choice, "parallel": body.get("parallel_tool_calls") is not False}
    if (most := body.get("max_tool_calls")) is not None:
        options["max_calls"] = most
    return [_ToolConstraint("tools", [_chat_tool(tool) for tool in tools], "tools", options)]


def _tool_choice(choice: Any) -> str | dict[str, Any] | None:
    """The choice as a chat request spells it, or None if it is not understood."""
    if choice is None:
        return "auto"
    if choice in ("none", "auto", "required"):
        return str(choice)
    choice_type = _member(choice, "type")
    if choice_type in ("none", "auto", "any"):
        return "required" if choice_type == "any" else str(choice_type)
    if choice_type == "allowed_tools":
        return dict(choice)
    named = _member(choice, "function") or _member(choice, "custom") or choice
    name, namespace = _member(named, "name"), _member(named, "namespace")
    if choice_type in (None, "function", "tool", "custom") and isinstance(name, str):
        name = f"{namespace}__{name}" if isinstance(namespace, str) else name
        return {"type": "function", "function": {"name": name}}
    return None


def _chat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Responses and Anthropic's messages hold a function's fields directly in the tool."""
    if "function" in tool or not (tool.get("type") == "function" or "input_schema" in tool):
        return tool
    function = {key: value for key, value in tool.items() if key not in ("type", "input_schema")}
    if "input_schema" in tool:
        function["parameters"] = tool["input_schema"]
    return {"type": "function", "function": function}


def _tool_name(tool: Any) -> str:
    name = _member(_member(tool, "function"), "name")
    return name if isinstance(name, str) else ""
