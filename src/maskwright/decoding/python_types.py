"""Python types as constraints. pydantic gives each one's schema, and makes its values from JSON."""

from __future__ import annotations

import json
import sys
import typing
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar, Union, get_args, get_origin

import typing_extensions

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
    """A schema, a list of choices, or `None` for free text."""
    read: Callable[[str], Any]
    """Makes the value of an output, or raises `ValueError` where the type's own validators refuse it."""
    unwrap: Callable[[str], str] = str
    """The part of an output that `read` and the caller's validator get."""


def is_python_type(constraint: Any) -> bool:
    return (
        isinstance(constraint, type)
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


def _is_numeric(schema: Any) -> bool:
    branches = schema.get("anyOf", [schema]) if isinstance(schema, dict) else [{}]
    return all(
        isinstance(each, dict) and each.get("type") in ("integer", "number", "null") for each in branches
    )


def _adapter_of(hint: Any) -> Any:
    try:
        import pydantic
    except ModuleNotFoundError:
        raise ImportError("a Python type as the constraint needs pydantic: pip install pydantic") from None
    if isinstance(hint, pydantic.TypeAdapter):
        return hint
    try:
        return pydantic.TypeAdapter(hint if sys.version_info >= (3, 12) else _with_newer_typed_dicts(hint))
    except (pydantic.PydanticUserError, NameError) as error:
        raise GrammarError(f"{hint!r} has no JSON Schema: {str(error).splitlines()[0]}") from error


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
    origin, old = get_origin(hint), get_args(hint)
    new = tuple(_with_newer_typed_dicts(argument, within) for argument in old)
    if all(one is other for one, other in zip(old, new, strict=True)):
        return hint
    generic: Any = Union if origin is UnionType else origin
    return generic[new if len(new) > 1 else new[0]]


def _is_marked(field: Any) -> bool:
    inner = get_args(field)[0] if get_origin(field) is Annotated else field
    return get_origin(inner) in (typing_extensions.Required, typing_extensions.NotRequired)


# Type checkers allow these two only in declarations.
_TYPED_DICT: Any = typing_extensions.TypedDict
_NOT_REQUIRED: Any = typing_extensions.NotRequired
