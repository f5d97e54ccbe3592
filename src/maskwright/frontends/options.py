"""How a kind of constraint declares its options.

Each option is one field of a `TypedDict`, as in `lenient: Annotated[bool, About(False, "...")]`. Editors and
type checkers read the field's type from the signatures that unpack it. Defaults, the checks of types, flags
and settings are all worked out from the same field, so none of them can fall behind.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, Union, get_args, get_origin, get_type_hints


class About(NamedTuple):
    """What an option's type does not say."""

    default: Any
    help: str
    when_writing: Any = ...
    """The default under `for_writing=True`, if it differs."""
    first_default: Any = ...
    """The default in version 0.1.0, if it differed. A saved grammar that omits the option means this."""


class WritingOption(TypedDict, total=False):
    for_writing: Annotated[bool, About(False, "use the defaults that get the best answers from a model")]


class Option(NamedTuple):
    default: Any
    help: str
    when_writing: Any
    first_default: Any
    types: tuple[type, ...]
    """What a value may be, once it is plain data. `None` is a value only where it is the default."""
    words: tuple[str, ...]
    """The strings that it takes, if they can be listed."""


@cache
def declared_in(declaration: type) -> Mapping[str, Option]:
    """The options of a `TypedDict`, by name."""
    options = {}
    for name, hint in get_type_hints(declaration, include_extras=True).items():
        value_type, about = get_args(hint)
        members = list(_members(value_type))
        types = dict.fromkeys(each if isinstance(each, type) else type(each) for each in members)
        words = tuple(each for each in members if isinstance(each, str))
        when_writing = about.default if about.when_writing is ... else about.when_writing
        first_default = about.default if about.first_default is ... else about.first_default
        options[name] = Option(about.default, about.help, when_writing, first_default, tuple(types), words)
    return options


@cache
def defaults_in(declaration: type) -> Mapping[str, Any]:
    return {name: option.default for name, option in declared_in(declaration).items()}


@cache
def writing_defaults_in(declaration: type) -> Mapping[str, Any]:
    """The defaults that `for_writing=True` changes."""
    options = declared_in(declaration).items()
    return {name: option.when_writing for name, option in options if option.when_writing != option.default}


def _members(hint: Any) -> Iterator[Any]:
    """The classes and the literal values of a union."""
    origin = get_origin(hint)
    if origin in (Union, UnionType, Literal):
        for member in get_args(hint):
            yield from _members(member)
    elif hint is not NoneType:
        yield dict if origin is Mapping else origin or hint
