"""The strings that pydantic's types take, as formats of ours. Nothing here imports pydantic.

A name such as `x-pydantic-date;ge=2020-01-01` carries its own settings. So all that a class asks for is in
its schema, and with that in the fingerprint and in a saved grammar. Saved grammars hold these names, so none
may be removed. Each set holds only what pydantic takes, and leaves out only forms that models do not write.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.pydantic_formats import addresses, durations, moments, numbers, texts
from maskwright.ir.nodes import Compiled, Node
from maskwright.ir.table import flatten

PREFIX = "x-pydantic-"
_LONGEST_NAME = 1000
_BOUND_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "step": "a multiple of"}


class _PydanticFormat(NamedTuple):
    build: Callable[[Mapping[str, str]], Node]
    words: str
    """How an instruction to the model describes it."""


def _with_zones(name: str, build: Callable[..., Node], words: str) -> dict[str, _PydanticFormat]:
    return {
        name: _PydanticFormat(partial(build, naive=True, aware=True), words),
        f"{name}-naive": _PydanticFormat(partial(build, naive=True, aware=False), words),
        f"{name}-aware": _PydanticFormat(partial(build, naive=False, aware=True), f"{words}Z"),
    }


_FORMATS = {
    "date": _PydanticFormat(moments.date, "a date as YYYY-MM-DD"),
    **_with_zones("time", moments.time, "a time as hh:mm:ss"),
    **_with_zones("date-time", moments.date_time, "a date and time as YYYY-MM-DDThh:mm:ss"),
    "duration": _PydanticFormat(durations.duration, "an ISO 8601 duration"),
    "decimal": _PydanticFormat(numbers.decimal, "a decimal number"),
    "integer": _PydanticFormat(numbers.integer, "a whole number"),
    "url": _PydanticFormat(addresses.url, "a URL"),
    "email": _PydanticFormat(addresses.email, "an email address"),
    "ip-address": _PydanticFormat(addresses.ip_address, "an IP address"),
    "ip-interface": _PydanticFormat(addresses.ip_interface, "an IP address with a prefix length"),
    "ip-network": _PydanticFormat(addresses.ip_network, "an IP network in CIDR notation"),
    "uuid": _PydanticFormat(texts.uuid, "a UUID"),
    "base64": _PydanticFormat(texts.base64, "in Base64"),
    "byte-size": _PydanticFormat(texts.byte_size, "a size such as 1.5 GB"),
    "fraction": _PydanticFormat(texts.fraction, "a fraction such as 3/4"),
    "complex": _PydanticFormat(texts.complex_number, "a complex number such as 1+2j"),
}


def named(kind: str, **settings: object) -> str:
    """The format's name. A setting that is `None` or `False` is left out."""
    return with_settings(PREFIX + kind, **settings)


def with_settings(name: str, **settings: object) -> str:
    kept = [f"{key}={value}" for key, value in settings.items() if value is not None and value is not False]
    return ";".join([name, *kept])


def kind_of(name: str) -> str | None:
    """What `named` was given, or `None` if this is none of these formats."""
    kind = name.partition(";")[0].removeprefix(PREFIX)
    return kind if name.startswith(PREFIX) and kind in _FORMATS else None


def described(name: str) -> str | None:
    if (kind := kind_of(name)) is None:
        return None
    bounds = [f"{_BOUND_WORDS[key]} {value}" for key, value in _settings(name).items() if key in _BOUND_WORDS]
    return ", ".join([_FORMATS[kind].words, *bounds])


@lru_cache(maxsize=128)
def node_of(name: str) -> Compiled:
    """The strings of a format that `kind_of` knows."""
    try:
        if len(name) > _LONGEST_NAME:
            raise ValueError("they are too long")
        return flatten(_FORMATS[kind_of(name) or ""].build(_settings(name)))
    except (ValueError, ArithmeticError) as error:
        message = f"the settings of {name[:80]!r} cannot be enforced: {str(error)[:120]}"
        raise GrammarError(message, keyword="format") from None


def _settings(name: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in name.split(";")[1:])
    return {key: value for key, _, value in pairs}
