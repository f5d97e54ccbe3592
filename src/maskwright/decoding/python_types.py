"""Python types as constraints. pydantic gives each one's schema, and makes its values from JSON."""

from __future__ import annotations

import inspect
import json
import re
import sys
import typing
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeVar, get_args, get_origin

import typing_extensions

from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError
from maskwright.frontends.json_positions import span_of
from maskwright.frontends.json_schema import load

_KEY = "answer"
_Value_co = TypeVar("_Value_co", covariant=True)


class Adapter(Protocol[_Value_co]):
    """A pydantic `TypeAdapter`, for type checkers that may not have pydantic."""

    def validate_json(self, data: str, /) -> _Value_co: ...


class Typed(NamedTuple):
    constraint: Any
    """A schema, a `Grammar`, a list of choices, or `None` for free text."""
    read: Callable[[str], Any]
    """Makes the value of an output, or raises `ValueError` where the type's own validators refuse it."""
    unwrap: Callable[[str], str] = str
    """The part of an output that `read` and the caller's validator get."""


def is_python_type(constraint: Any) -> bool:
    return (
        isinstance(constraint, type | re.Pattern)
        or inspect.isroutine(constraint)
        or get_origin(constraint) is not None
        or type(constraint).__name__ in ("NewType", "TypeAliasType")
        or hasattr(constraint, "validate_json")
    )


def typed(hint: Any, *, as_json: bool, wraps_numbers: bool) -> Typed:
    """Unless `as_json`, a string or a label is written bare: a model asked for one does not quote it.

    With `wraps_numbers`, a number is asked for inside an object. Made to begin its reply with digits, a model
    takes them for the start of a sentence or a list, and writes more digits where it wanted words.
    """
    if hint is str and not as_json:
        return Typed(None, str)
    if isinstance(hint, re.Pattern) and not as_json:
        return Typed(Grammar.from_regex(hint, for_writing=True), str)
    if get_origin(hint) is None and hasattr(hint, "model_validate_json"):
        return Typed(hint, hint.model_validate_json)
    adapter = _adapter_of(hint)
    schema = load(adapter)
    labels = schema.get("enum") if isinstance(schema, dict) else None
    if labels and all(isinstance(label, str) for label in labels) and not as_json:
        return Typed(labels, lambda text: adapter.validate_json(json.dumps(text)))
    if wraps_numbers and _is_numeric(schema):
        wrapper = {"type": "object", "properties": {_KEY: schema}, "required": [_KEY]}
        return Typed(wrapper, adapter.validate_json, lambda text: text[slice(*span_of(text, [_KEY]))])
    return Typed(schema, adapter.validate_json)


def labels_of(labels: Any) -> dict[str, Any]:
    """What each label stands for: a member of an `Enum`, a value of a `Literal`, or in a list itself.

    A member whose value is no string goes by its name, since a number from `auto()` tells a model nothing.
    """
    if isinstance(labels, type) and issubclass(labels, Enum):
        values = list(labels)
    elif get_origin(labels) is Literal:
        values = list(get_args(labels))
    else:
        listed = labels if isinstance(labels, str) else list(labels)
        Grammar.from_choice(listed)  # It refuses anything but texts.
        return {label: label for label in listed}
    texts = {_label_of(value): value for value in values}
    if len(texts) < len(values):
        raise GrammarError(f"two values of {labels!r} are written alike; give each a text of its own")
    return texts


def _label_of(value: Any) -> str:
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    return value if isinstance(value, str) else json.dumps(value, default=bytes.decode)


def _is_numeric(schema: Any) -> bool:
    branches = schema.get("anyOf", [schema]) if isinstance(schema, dict) else [{}]
    return all(
        isinstance(each, dict) and each.get("type") in ("integer", "number", "null") for each in branches
    )


def _adapter_of(hint: Any) -> Any:
    import pydantic  # It is slow to import.

    from maskwright.frontends.json_schema.pydantic_models.compiled_patterns import with_patterns

    if isinstance(hint, pydantic.TypeAdapter):
        return hint
    try:
        plain = with_patterns(_arguments_of(hint) if inspect.isroutine(hint) else hint)
        return pydantic.TypeAdapter(plain if sys.version_info >= (3, 12) else _with_newer_typed_dicts(plain))
    except (pydantic.PydanticUserError, NameError) as error:
        raise GrammarError(f"{hint!r} has no JSON Schema: {str(error).splitlines()[0]}") from error


def _arguments_of(function: Any) -> Any:
    """A `TypedDict` of a function's parameters. pydantic's own reading of a function would call it."""
    from pydantic.fields import FieldInfo

    from maskwright.frontends.json_schema.pydantic_models.compiled_patterns import with_patterns

    hints, fields = typing_extensions.get_type_hints(function, include_extras=True), {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            hint, default = with_patterns(hints.get(name, Any)), parameter.default
            if isinstance(default, FieldInfo):
                fields[name] = Annotated[hint, default]
            else:
                fields[name] = hint if default is parameter.empty else _NOT_REQUIRED[hint]
    arguments = _TYPED_DICT(function.__name__, fields)
    arguments.__doc__ = function.__doc__
    return arguments


def _with_newer_typed_dicts(hint: Any, within: tuple[Any, ...] = ()) -> Any:
    """Before Python 3.12, pydantic takes only the `TypedDict` of `typing_extensions`.

    Its values are plain dicts, so a copy of the class does as well. One that holds itself cannot be copied,
    and gets pydantic's own advice.
    """
    if typing.is_typeddict(hint) and hint not in within:
        fields = {
            name: _with_newer_typed_dicts(field, (*within, hint))
            for name, field in typing_extensions.get_type_hints(hint, include_extras=True).items()
        }
        # Where a field is marked as required or not, that mark decides.
        marked = {
            name: field if name in hint.__required_keys__ or _is_marked(field) else _NOT_REQUIRED[field]
            for name, field in fields.items()
        }
        copy = _TYPED_DICT(hint.__name__, marked)
        copy.__doc__ = hint.__doc__
        return copy
    from maskwright.frontends.json_schema.pydantic_models.compiled_patterns import with_arguments

    return with_arguments(hint, tuple(_with_newer_typed_dicts(each, within) for each in get_args(hint)))


def _is_marked(field: Any) -> bool:
    inner = get_args(field)[0] if get_origin(field) is Annotated else field
    return get_origin(inner) in (typing_extensions.Required, typing_extensions.NotRequired)


# Type checkers allow these two only in declarations.
_TYPED_DICT: Any = typing_extensions.TypedDict
_NOT_REQUIRED: Any = typing_extensions.NotRequired
