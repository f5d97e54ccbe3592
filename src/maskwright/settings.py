"""Reads settings from arguments, environment variables and TOML files, and has pydantic check them.

A group of settings is a plain dataclass. The type of each field says what the field may hold:

    port: Annotated[int, MustBe("a number up to 65535", ge=0, le=65535)] = 8000

`SettingsReader` words every error alike: whose setting it is, where it was given, and what would be right.
Pydantic is imported when the first value is checked. Defaults are not checked, so a program that sets nothing
never imports it.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from maskwright.errors import printable
from maskwright.textfile import read_text

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter

# Clients can send names and values, so only this much of one is compared or quoted.
_LONGEST_SHOWN = 80


class UnfitValue(Exception):
    """Says what a value should have been, in words that can follow "must be".

    It is not a `ValueError`, so that pydantic lets it through unchanged.
    """


class MustBe:
    """In `Annotated`, narrows a type and describes it for errors. An error never quotes a `secret` value.

    `constraints` are those of `pydantic.Field`. `before` and `after` convert the value on either side of
    pydantic's check, and refuse it by raising `ValueError` or `TypeError`.
    """

    def __init__(
        self,
        description: str,
        *,
        before: Callable[[Any], Any] = lambda value: value,
        after: Callable[[Any], Any] = lambda value: value,
        secret: bool = False,
        **constraints: Any,
    ) -> None:
        self._description, self._secret = description, secret
        self._before, self._after, self._constraints = before, after, constraints

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        from pydantic import Field, WrapValidator

        narrowed = Annotated[source, Field(**self._constraints), WrapValidator(self._validate)]
        return handler.generate_schema(narrowed)

    def _validate(self, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return self._after(validate(self._before(value)))
        except (ValueError, TypeError):
            quote = "" if self._secret else f", not {printable(repr(value)[:_LONGEST_SHOWN])}"
            raise UnfitValue(self._description + quote) from None


def checked(annotation: Any, value: Any) -> Any:
    """The value, converted to a type that has a `MustBe`. Raises `UnfitValue`."""
    return _adapter(annotation).validate_python(value)


@functools.cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def types_of(group: type[Any]) -> dict[str, Any]:
    """The type of each field of a dataclass that has a `MustBe`. Its other fields are not settings."""
    hints = get_type_hints(group, include_extras=True)
    return {name: hint for name, hint in hints.items() if hasattr(hint, "__metadata__")}


@dataclasses.dataclass(frozen=True)
class SettingsReader:
    """Each `read` method returns the checked values of the settings that were given, by their names."""

    owner: str
    """Whose settings they are, such as "the guard"."""
    types: Mapping[str, Any]
    error: Callable[[str], Exception] = ValueError

    def read(self, values: Mapping[str, Any], *, prefix: str = "", where: str = "") -> dict[str, Any]:
        """Each key is `prefix` and then a setting's name. `where` ends a phrase, as " in guard.toml" does."""
        return self._read(values, {prefix + name: name for name in self.types}, where)

    def read_environment(
        self,
        variables: Mapping[str, str],
        *,
        is_ours: Callable[[str], bool] = lambda variable: False,
        keep_blank: bool = False,
    ) -> dict[str, Any]:
        """`variables` has the variable of each setting. Any other for which `is_ours` holds is misspelt.

        A blank variable counts as unset, unless `keep_blank` lets it stand for an empty value.
        """
        names = {variable: name for name, variable in variables.items()}
        given = {key: text.strip() for key, text in os.environ.items() if key in names or is_ours(key)}
        return self._read({key: text for key, text in given.items() if text or keep_blank}, names, "")

    def read_file(self, path: str, *, table: str) -> dict[str, Any]:
        """A TOML file, whose settings stand at the top or all under `[table]`."""
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib

        try:
            values = tomllib.loads(re.sub("\r\n?", "\n", read_text(path)))
        except (OSError, ValueError, RecursionError) as error:
            is_repeat = re.match("Cannot (overwrite|declare)|Duplicate", str(error))
            cause = f"{error}; keep only one of a duplicate key" if is_repeat else error
            raise self.error(f"cannot read {self.owner}'s settings in {printable(path)}: {cause}") from None
        if list(values) == [table] and isinstance(values[table], dict):
            values = values[table]
        return self.read(values, where=f" in {printable(path)}")

    def check_fields(self, group: Any) -> None:
        """For `__post_init__`: check and convert, in place, each field that does not hold its default."""
        fields = [field for field in dataclasses.fields(group) if field.name in self.types]
        given = {
            each.name: value for each in fields if (value := getattr(group, each.name)) is not each.default
        }
        vars(group).update(self.read(given))

    def no_such_setting(self, key: str, known: Collection[str], where: str = "") -> str:
        """The message for a key that is not among the `known`."""
        from difflib import get_close_matches

        # Without their common start, which would make every variable look like every other.
        start = os.path.commonprefix(list(known)).rfind("_") + 1  # noqa: RUF071 (these are not paths)
        short = {each[start:].lower(): each for each in known}
        near = get_close_matches(key[start : start + _LONGEST_SHOWN].lower(), short, 1)
        advice = f"did you mean `{short[near[0]]}`?" if near else f"it has {', '.join(known)}"
        return f"{self.owner} has no setting `{printable(key[:_LONGEST_SHOWN])}`{where}; {advice}"

    def _read(self, values: Mapping[str, Any], names: Mapping[str, str], where: str) -> dict[str, Any]:
        for key in values:
            if key not in names:
                raise self.error(self.no_such_setting(str(key), names, where))
        settings = {}
        for key, value in values.items():
            try:
                settings[names[key]] = checked(self.types[names[key]], value)
            except UnfitValue as unfit:
                raise self.error(f"{self.owner}'s setting `{key}`{where} must be {unfit}") from None
        return settings


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def not_boolean(value: Any) -> Any:
    """Pydantic would take `true` for the number 1."""
    if isinstance(value, bool):
        raise TypeError
    return value


def whole_number(least: int, most: int | None = None) -> MustBe:
    bounds = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    # Redis's scripts count in floats, which hold every whole number only up to 2**53.
    return MustBe(f"a whole number {bounds}", before=not_boolean, ge=least, le=most or 2**53 - 1)


def byte_count(value: Any) -> Any:
    """Units are powers of 1,024. Pydantic's `ByteSize` would read `64MB` as 64,000,000."""
    if not isinstance(value, str):
        return not_boolean(value)
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) *(?:([KMGT])I?)?B?", value.strip().upper())
    if not match:
        raise ValueError
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def absolute_path(value: Any) -> str:
    path = os.fsdecode(value)
    if not path or "\0" in path:
        raise ValueError
    return str(Path(os.path.expanduser(path)).absolute())


Switch = Annotated[bool, MustBe("true or false", before=lower_case)]
ByteCount = Annotated[
    int, MustBe("a number of bytes, such as 1000000 or 64MB", before=byte_count, ge=0, lt=2**62)
]
