"""A constraint as the caller gave it: checked, and copied so that later changes to it have no effect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from maskwright.compiler.product import Product
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema.source import copy_data, load
from maskwright.frontends.kinds import KINDS, Kind, kind_for
from maskwright.frontends.options import writing_defaults_in
from maskwright.frontends.source import nearest
from maskwright.limits import Limits


class Part(Protocol):
    """A grammar that another is composed of."""

    @property
    def fingerprint(self) -> str: ...
    @property
    def product(self) -> Product: ...


class Recipe(NamedTuple):
    """What a grammar is compiled from. A composed grammar's source is a tuple of `Part`s."""

    kind: str
    source: Any
    options: dict[str, Any]
    """Only those that differ from the defaults, sorted by name."""

    @property
    def front_end(self) -> Kind:
        return KINDS[self.kind]

    def saved_options(self) -> dict[str, Any]:
        """The options that `restored_options` needs to give these back, whatever the defaults are by then."""
        declared, options = self.front_end.options, self.front_end.with_defaults(self.options)
        return {
            name: value for name, value in sorted(options.items()) if value != declared[name].first_default
        }


def restored_options(front_end: Kind, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a saved recipe. One that is left out has the default that it had at first."""
    return {**{name: option.first_default for name, option in front_end.options.items()}, **saved}


def read(kind: str, source: Any, options: Mapping[str, Any], limits: Limits) -> Recipe:
    """Raises `TypeError` for an argument that is of the wrong type or unknown, and `GrammarError`."""
    if not isinstance(limits, Limits):
        raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
    if isinstance(source, (str, bytes)) and len(source) > limits.max_source_size:
        raise LimitError.past("max_source_size", limits.max_source_size)
    front_end = kind_for(kind, source)
    source = front_end.read(source, limits)
    return Recipe(front_end.name, source, _read_options(front_end, options, limits) if options else {})


def _read_options(front_end: Kind, given: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    declared = front_end.options
    if given.get("for_writing") is True:
        given = {**writing_defaults_in(front_end.declaration), **given}
    changed = {}
    for name, value in sorted(given.items()):
        option = declared.get(name)
        if option is None:
            near = nearest(name, declared)
            advice = f"did you mean {near!r}?" if near else f"it takes {', '.join([*declared, 'limits'])}"
            raise TypeError(f"a {front_end.name} constraint has no option {name!r}; {advice}")
        if value is option.default:
            continue
        if type(value) is not bool and value is not option.when_writing:
            value = _plain_option(name, value, limits)
        if type(value) not in option.types:
            expected = " or ".join(option_type.__name__ for option_type in option.types)
            raise TypeError(f"{name} must be of type {expected}, not {type(value).__name__}")
        if value != option.default:
            changed[name] = value
    return changed


def _plain_option(name: str, value: Any, limits: Limits) -> Any:
    if name == "documents" and isinstance(value, Mapping):
        value = {uri: load(document, limits) for uri, document in value.items()}
    if isinstance(value, (str, Mapping)) or hasattr(value, "model_dump"):
        return copy_data(value, limits)
    if hasattr(value, "__index__"):
        value = int(value)
        if abs(value) >= 2**63:
            raise GrammarError(f"{name} is far out of range")
    return value
