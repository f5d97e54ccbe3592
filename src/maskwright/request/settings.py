"""A host's settings: the server's come from the environment, and a request may override some."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from typing_extensions import Self

from maskwright.limits import DEFAULT_LIMITS, LARGEST_LIMIT, Limits
from maskwright.request.constraint import RequestError
from maskwright.request.options import ARGUMENT_PREFIX, OPTION_TYPES, SERVED_OPTIONS, check_server_options
from maskwright.request.recovery import OnViolation
from maskwright.settings import MustBe, SettingsReader, Switch, lower_case, types_of, whole_number

_PER_REQUEST = ("on_violation", "budget", "instruction", "answer_room")
_LIMITS = {each.name: Annotated[int, whole_number(1, LARGEST_LIMIT)] for each in dataclasses.fields(Limits)}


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
    on_violation: Annotated[OnViolation, MustBe("abort, resample or backtrack", before=lower_case)] = (
        "resample"
    )
    """A host that has already sent its tokens on cannot backtrack further than `resample` does."""
    budget: Switch = False
    """Close an output validly within `max_tokens`, unless the model may call a tool."""
    close_tool_calls: Switch = False
    """The same where it may. A request's own `budget` holds in both cases."""
    instruction: Annotated[bool | None, MustBe("true or false")] = None
    """Describe the constraint in the prompt. `None` leaves out choices, and what it describes already."""
    answer_room: Annotated[int | None, whole_number(0)] = None
    """Tokens that thinking must leave for the answer. Under a budget, it is half of them all by default."""
    max_resamples: Annotated[int, whole_number(0)] = 8
    """Times that one position of the output may be sampled again."""
    max_compile_queue: Annotated[int, whole_number(0)] = 64
    """Different large constraints that may wait for one worker process."""
    log_output: Switch = False
    """Quote the output in the log of a refused token. It is the user's data."""
    limits: Limits = DEFAULT_LIMITS
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The server's options for schemas, `for_writing` among them."""

    @classmethod
    def from_environment(cls, host: Host) -> Self:
        """Raises `ValueError` for a variable that is misspelt or has a bad value."""
        types = {**types_of(cls), **OPTION_TYPES, **_LIMITS}
        variables = {name: host.variable_prefix + name.upper() for name in types}
        values = SettingsReader("the backend", types).read_environment(
            variables, is_ours=lambda variable: variable.startswith(host.variable_prefix)
        )
        options = {name: values.pop(name) for name in SERVED_OPTIONS if name in values}
        # The reader trims a value, but in these spaces have a meaning.
        for name in ("whitespace_pattern", "quote_from"):
            if text := os.environ.get(variables[name]):
                options[name] = text
        check_server_options(options)
        limits = Limits(**{name: values.pop(name) for name in _LIMITS if name in values})
        return cls(host, limits=limits, options=options, **values)


_REQUEST_TYPES = {**{name: types_of(ServingSettings)[name] for name in _PER_REQUEST}, **OPTION_TYPES}


def read_overrides(arguments: Mapping[str, Any], host: Host) -> dict[str, Any]:
    """The settings that a request's plugin arguments override. Any other key with our prefix is an error."""
    given = {key: value for key, value in arguments.items() if str(key).startswith(ARGUMENT_PREFIX)}
    if not given:
        return {}
    error = functools.partial(RequestError, field=host.arguments_field)
    values = SettingsReader("a request", _REQUEST_TYPES, error).read(given, prefix=ARGUMENT_PREFIX)
    return {name: values[name] for name in _PER_REQUEST if name in values}
