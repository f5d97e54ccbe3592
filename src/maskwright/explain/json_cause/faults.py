"""A fault in a partial JSON value, and which of several to blame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from maskwright.frontends.json_scanner import Value
from maskwright.frontends.json_schema.references import Place, Resource, Target
from maskwright.frontends.json_schema.source import describe

_MOST_LISTED = 10


@dataclass(frozen=True, slots=True)
class Fault:
    value: Value
    offset: int
    """About where in the text it shows."""
    message: str
    place: Place | None = None
    keyword: str | None = None
    is_guess: bool = False
    """This keyword alone does not prove the text invalid, so it is blamed only if nothing else is."""
    choices: Sequence[str] = ()
    """The types or constants that were wanted instead."""


class Schema:
    """A schema object, seen through the keywords that its draft puts in force."""

    __slots__ = ("keywords", "place", "resource")

    def __init__(self, data: dict[str, Any], place: Place, resource: Resource) -> None:
        draft = resource.draft
        names = ("$ref",) if "$ref" in data and draft.reference_hides_siblings else draft.assertions
        self.keywords = {
            name: value for name, value in data.items() if name in names or name == "propertyOrdering"
        }
        self.place = place
        self.resource = resource

    def get(self, keyword: str, kind: type | tuple[type, ...], default: Any = None) -> Any:
        value = self.keywords.get(keyword)
        is_flag = isinstance(value, bool) and kind is not bool
        return value if isinstance(value, kind) and not is_flag else default

    def child(self, *steps: str | int) -> Target:
        data: Any = self.keywords
        for step in steps:
            data = data[step]
        return Target(data, Place(self.place, steps), self.resource)

    def fault(self, keyword: str, value: Value, offset: int, message: str, guess: bool = False) -> Fault:
        return Fault(value, offset, message, self.place, keyword, guess)


def first_of(faults: Iterable[Fault | None]) -> Fault | None:
    """The one to blame when everything must hold."""
    return min(filter(None, faults), key=lambda fault: (fault.is_guess, fault.offset), default=None)


def last_of(faults: Sequence[Fault], schema: Schema, keyword: str) -> Fault:
    """The one to blame when one branch must hold: that of the branch which held out longest."""
    last = max(faults, key=lambda fault: (fault.offset, not fault.is_guess))
    rivals = [fault for fault in faults if fault.value is last.value and fault.choices]
    if not last.choices or len(rivals) < 2:
        return last
    choices = list(dict.fromkeys(choice for fault in rivals for choice in fault.choices))
    message = f"{shown(last.value)} fits no branch of `{keyword}`; expected {listed(choices)}"
    return replace(last, message=message, place=schema.place, keyword=keyword, choices=choices)


def shown(value: Value) -> str:
    if value.kind == "string":
        text = describe(value.text)
        return text if value.end is not None or text.endswith("...") else text[:-1] + '..."'
    if value.kind in ("object", "array"):
        return f"an {value.kind}"
    if not value.kind:
        return "a value"
    return value.raw if len(value.raw) <= 60 else value.raw[:57] + "..."


def listed(choices: Sequence[str], last_word: str = "or") -> str:
    if len(choices) > _MOST_LISTED:
        return f"{', '.join(choices[:_MOST_LISTED])} {last_word} {len(choices) - _MOST_LISTED} more"
    return f" {last_word} ".join(filter(None, (", ".join(choices[:-1]), *choices[-1:])))
