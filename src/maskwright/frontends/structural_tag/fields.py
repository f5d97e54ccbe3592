"""Checked reading of the JSON objects in a tag or a tool list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.source import nearest
from maskwright.limits import Limits

_REQUIRED: Any = object()
_KINDS = {str: "a string", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a `name` that is none of the `known` ones."""
    names = list(known)
    shown = str(name)[:80]
    near = nearest(shown, names, 0.8)
    listed = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return f"unknown {what} {shown!r}; " + (f"did you mean {near!r}?" if near else f"use one of: {listed}")


class Fields:
    """A JSON object, and the pointer to it that errors give."""

    __slots__ = ("data", "pointer")

    def __init__(self, data: Any, pointer: str) -> None:
        if not isinstance(data, dict):
            raise GrammarError(f"expected an object, not {type(data).__name__}", pointer=pointer)
        self.data: dict[str, Any] = data
        self.pointer = pointer

    def error(self, message: str, name: str | None = None) -> GrammarError:
        return GrammarError(message, pointer=self.pointer, keyword=name)

    def only(self, *names: str) -> None:
        """Refuse other fields, which would otherwise be dropped without a word."""
        for name, value in self.data.items():
            if name not in names and name != "type" and value is not None:
                raise self.error(unknown("field", name, names), str(name))

    def get(self, name: str, *kinds: type, default: Any = _REQUIRED) -> Any:
        """The value of a field, which must be of one of these kinds. `null` counts as absent."""
        value = self.data.get(name)
        if type(value) in kinds:
            return value
        if value is None and default is not _REQUIRED:
            return default
        wanted = " or ".join(_KINDS[kind] for kind in kinds)
        found = "it is missing" if value is None else f"not {type(value).__name__}"
        raise self.error(f"must be {wanted}; {found}", name)

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.get(name, bool, default=default))

    def count(self, name: str, limits: Limits) -> int | None:
        value: int | None = self.get(name, int, default=None)
        if value is not None and value < 0:
            raise self.error("must not be negative", name)
        if value is not None and value > limits.max_repeat:
            raise LimitError.past("max_repeat", limits.max_repeat, pointer=self.pointer, keyword=name)
        return value

    def texts(self, name: str) -> list[str]:
        values: list[str] = self.get(name, list, default=[])
        if not all(isinstance(value, str) and value for value in values):
            raise self.error("must be a list of non-empty strings", name)
        return values

    def child(self, name: str) -> Fields:
        return Fields(self.get(name, dict), f"{self.pointer}/{name}")

    def unwrapped(self, name: str) -> Fields:
        """Chat requests nest a definition under the name of its type; the Responses API does not."""
        return self.child(name) if name in self.data else self

    def children(self, name: str) -> list[Fields]:
        return [Fields(item, f"{self.pointer}/{name}/{i}") for i, item in enumerate(self.get(name, list))]
