"""A host's settings: the server's come from the environment, and a request may override some."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import Self

from maskwright.limits import DEFAULT_LIMITS, LARGEST_LIMIT, Limits
from maskwright.serving.constraints import RequestError
from maskwright.serving.options import ARGUMENT_PREFIX, OPTION_TYPES, SERVED_OPTIONS, check_server_options
from maskwright.settings import MustBe, SettingsReader, Switch, lower_case, types_of, whole_number

_PER_REQUEST = ("on_violation", "budget", "instruction", "answer_room")
_LIMITS = {each.name: Annotated[int, whole_number(1, LARGEST_LIMIT)] for each in dataclasses.fields(Limits)}
_OnViolation = Annotated[Literal["abort", "resample"], MustBe("abort or resample", before=lower_case)]


class Host(NamedTuple):
    """The names by which one host's operators and clients meet Maskwright."""

    variable_prefix: str
    """The start of its environment variables, such as `MASKWRIGHT_VLLM_`."""
    arguments_field: str
    """The field of a request that holds arguments for plugins, such as `vllm_xargs`."""
    logger: logging.Logger
    """One under the host's own, so that the operator's logging config applies."""


@dataclasses.dataclass(frozen=True)
class ServingSettings:
    host: Host
    on_violation: _OnViolation = "resample"
    budget: Switch = True
    close_tool_calls: Switch = False
    """The budget applies to tool calls too. A request that asks for the budget sets this for itself."""
    instruction: Switch = False
    """Describe the constraint in the prompt, where the host lets us."""
    answer_room: Annotated[int | None, whole_number(0)] = None
    """Tokens that thinking must leave for the answer. By default half of them all, up to 4,096."""
    max_resamples: Annotated[int, whole_number(0)] = 8
    """Times that one position of the output may be sampled again."""
    limits: Limits = DEFAULT_LIMITS
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The server's options for schemas, `for_writing` among them."""
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Those among a request's arguments for plugins that are options for schemas, as it gave them."""

    @classmethod
    def from_environment(cls, host: Host) -> Self:
        """Raises `ValueError` for a variable that is misspelt or has a bad value."""
        types = {**types_of(cls), **OPTION_TYPES, **_LIMITS}
        variables = {name: host.variable_prefix + name.upper() for name in types}
        values = SettingsReader("the backend", types).read_environment(
            variables, is_ours=lambda variable: variable.startswith(host.variable_prefix)
        )
        options = {name: values.pop(name) for name in SERVED_OPTIONS if name in values}
        # The reader trims a value, but in this one spaces have a meaning.
        if pattern := os.environ.get(variables["whitespace_pattern"]):
            options["whitespace_pattern"] = pattern
        check_server_options(options)
        limits = Limits(**{name: values.pop(name) for name in _LIMITS if name in values})
        return cls(host, limits=limits, options=options, **values)

    def for_request(self, arguments: Mapping[str, Any]) -> ServingSettings:
        """These settings, overridden by our keys among a request's arguments for plugins."""
        given = {key: value for key, value in arguments.items() if str(key).startswith(ARGUMENT_PREFIX)}
        if not given:
            return self
        error = functools.partial(RequestError, field=self.host.arguments_field)
        types = {**{name: _TYPES[name] for name in _PER_REQUEST}, **OPTION_TYPES}
        values = SettingsReader("a request", types, error).read(given, prefix=ARGUMENT_PREFIX)
        changes = {name: values.pop(name) for name in _PER_REQUEST if name in values}
        if changes.get("budget"):
            changes["close_tool_calls"] = True
        options = {ARGUMENT_PREFIX + name: given[ARGUMENT_PREFIX + name] for name in values}
        return dataclasses.replace(self, arguments=options, **changes)

    def for_tool_calls(self) -> ServingSettings:
        return self if self.close_tool_calls else dataclasses.replace(self, budget=False)


_TYPES = types_of(ServingSettings)
