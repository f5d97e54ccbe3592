"""The options of a schema that a request gives, in `structured_outputs` or among its plugin arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from maskwright.request.constraint import Constraint
from maskwright.request.options import ARGUMENT_PREFIX, OPTION_TYPES, SERVED_OPTIONS
from maskwright.settings import UnfitValue, checked


class GivenOption(NamedTuple):
    """An option in a request, not yet checked."""

    name: str
    field: str
    value: Any


def options_among(holder: Any, field: str) -> list[GivenOption]:
    """The options in one field of a request. Among plugin arguments, their names have our prefix."""
    if not holder or not isinstance(holder, Mapping):
        return []
    prefix = "" if field == "structured_outputs" else ARGUMENT_PREFIX
    given = ((name, holder.get(prefix + name)) for name in SERVED_OPTIONS)
    return [GivenOption(name, f"{field}.{prefix}{name}", value) for name, value in given if value is not None]


def with_options(
    found: list[Constraint], own: Mapping[str, Any], given: list[GivenOption]
) -> list[Constraint]:
    """The constraints with the options that apply to each, after a malformed one for each bad option.

    `own` are the options that the wire format has fields of its own for, which have been checked.
    """
    if not (own or given):
        return found
    options = dict(own)
    faults = [fault for each in given if (fault := _add_option(options, each))]
    found = [each.with_options(options) for each in found]
    if not (faults or any(each.problem for each in found)):
        problem = "has no JSON Schema to apply to; leave it out"
        unused = [each for each in given if _is_unused(each, found)]
        faults = [Constraint.malformed(each.value, each.field, problem) for each in unused]
    return [*faults, *found]


def _add_option(options: dict[str, Any], given: GivenOption) -> Constraint | None:
    """Returns what is wrong with it, if anything."""
    try:
        value = checked(OPTION_TYPES[given.name], given.value)
    except UnfitValue as unfit:
        return Constraint.malformed(given.value, given.field, f"must be {unfit}")
    if options.setdefault(given.name, value) != value:
        return Constraint.malformed(
            given.value, given.field, "contradicts another field; give the option once"
        )
    return None


def _is_unused(given: GivenOption, constraints: list[Constraint]) -> bool:
    # A client may send the first with every request. The second is vLLM's, and may stand beside a regex.
    if given.name == "for_writing" or given.field == "structured_outputs.whitespace_pattern":
        return False
    return not any(given.name in each.options for each in constraints)
