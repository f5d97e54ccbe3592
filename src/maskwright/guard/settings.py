"""The guard's settings: arguments, over the environment, over a TOML file."""

from __future__ import annotations

import dataclasses
import ipaddress
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from maskwright.guard.identity import normalise_id
from maskwright.settings import (
    MustBe,
    SettingsReader,
    absolute_path,
    byte_count,
    lower_case,
    not_boolean,
    types_of,
    whole_number,
)

_PREFIX = "MASKWRIGHT_GUARD_"
_CLIENT_SETTINGS = ("max_distinct", "max_requests", "report_floor")
_YEAR = 365 * 86_400

# By line: OpenAI's endpoints, vLLM's other routes that take a constraint, and SGLang's.
_PATHS = (
    *("/completions", "/responses"),
    *("/completions/batch", "/v1/messages", "/v2/chat", "/invocations", "/render"),
    *("/generate", "/vertex_generate"),
)


class SettingsError(ValueError):
    """A setting of the guard is unknown, or has a value that it cannot take."""


def _split_at_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _none_if_blank(value: Any) -> Any:
    return None if value == "" else value


def _none_if_word(value: Any) -> Any:
    return None if lower_case(value) == "none" else not_boolean(value)


_Mode = Annotated[Literal["report", "enforce"], MustBe("report or enforce", before=lower_case)]
_Count = Annotated[int, whole_number(1)]
_Limit = Annotated[
    int | None, MustBe('a whole number above 0, or "none" for no limit', before=_none_if_word, gt=0, lt=2**53)
]
_Size = Annotated[
    int, MustBe("a number of bytes above 0, such as 1000000 or 64MB", before=byte_count, gt=0, lt=2**53)
]
_Seconds = Annotated[
    float, MustBe("a number of seconds above 0 and up to a year", before=not_boolean, gt=0, le=_YEAR)
]
_Text = Annotated[str, MustBe("some text", min_length=1)]
_Header = Annotated[str, MustBe("the name of a header", pattern="^[A-Za-z0-9_-]+$", after=str.lower)]
_Network = Annotated[
    str,
    MustBe("addresses or networks, such as 10.0.0.0/8", after=lambda text: str(ipaddress.ip_network(text))),
]
_PathEnding = Annotated[
    str, MustBe("ends of paths that start with a slash", pattern="^/", after=lambda text: text.rstrip("/"))
]
_Directory = Annotated[str, MustBe("the path of a folder", before=absolute_path, after=os.path.normpath)]
_SwitchIfKnown = Annotated[
    bool | None, MustBe("true or false", before=lambda value: lower_case(_none_if_blank(value)))
]

# Errors do not quote the values below. They may hold a password, or an API key in place of a client's id.
_RedisUrl = Annotated[
    str | None,
    MustBe(
        "a URL that starts with redis://, rediss:// or unix://",
        before=_none_if_blank,
        pattern="^(rediss?|unix)://",
        secret=True,
    ),
]
_ClientId = Annotated[
    str,
    MustBe(
        "clients as reports name them: `ip:` and an address, or `key:` and 16 hex digits, "
        "which maskwright.guard.client_id(api_key) gives",
        before=lambda value: normalise_id(str(value)),
        secret=True,
    ),
]
_LIST = MustBe("a list, or items separated by commas", before=_split_at_commas, secret=True)
_TABLES = MustBe('one table for each client, such as [clients."ip:10.0.0.7"] in the TOML file', secret=True)


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """Checked settings; docs/operations.md describes each. `load_settings` also reads them from outside."""

    mode: _Mode = "report"
    max_distinct: _Limit = 100
    window_seconds: _Seconds = 600.0
    max_requests: _Limit = None
    rate_window_seconds: _Seconds = 60.0
    exempt: Annotated[tuple[_ClientId, ...], _LIST] = ()
    clients: Annotated[Mapping[_ClientId, Mapping[str, Any]], _TABLES] = field(default_factory=dict)

    report_floor: _Count = 25
    report_cooldown_seconds: _Seconds = 900.0
    host: _Text = field(default_factory=socket.gethostname)

    key_headers: Annotated[tuple[_Header, ...], _LIST] = ("authorization", "x-api-key")
    app_checks_keys: _SwitchIfKnown = None
    trusted_proxies: Annotated[tuple[_Network, ...], _LIST] = ()
    forwarded_header: _Header = "x-forwarded-for"

    paths: Annotated[tuple[_PathEnding, ...], _LIST] = _PATHS
    max_body_bytes: _Size = 32 * 2**20
    max_clients: _Count = 10_000
    max_entries: _Count = 250_000

    redis_url: _RedisUrl = field(default=None, repr=False)
    redis_prefix: _Text = "maskwright"
    redis_timeout_seconds: _Seconds = 1.0

    watch_directories: Annotated[tuple[_Directory, ...], _LIST] = ()
    watch_interval_seconds: _Seconds = 30.0
    max_growth_bytes: _Size = 256 * 2**20
    max_churn_files: _Count = 1000

    def __post_init__(self) -> None:
        _READER.check_fields(self)
        clients = {
            client: _CLIENT_READER.read(overrides, where=f" for the client {client}")
            for client, overrides in self.clients.items()
        }
        object.__setattr__(self, "clients", clients)


_READER = SettingsReader("the guard", types_of(GuardSettings), SettingsError)
_CLIENT_READER = dataclasses.replace(_READER, types={name: _READER.types[name] for name in _CLIENT_SETTINGS})
# `MASKWRIGHT_GUARD_CONFIG` names the file. It is read with the other variables, but is not a setting.
_VARIABLE_READER = dataclasses.replace(_READER, types={**_READER.types, "config": str})
_VARIABLES = {name: _PREFIX + name.upper() for name in _VARIABLE_READER.types}


def load_settings(config: str | os.PathLike[str] | None = None, **arguments: Any) -> GuardSettings:
    """Arguments, over `MASKWRIGHT_GUARD_*` variables, over the TOML file that `config` names."""
    from_environment = _VARIABLE_READER.read_environment(
        _VARIABLES, is_ours=_is_meant_for_guard, keep_blank=True
    )
    named_by_variable = from_environment.pop("config", "")
    path = config or named_by_variable
    from_file = _READER.read_file(os.fspath(path), table="guard") if path else {}
    return GuardSettings(**{**from_file, **from_environment, **_READER.read(arguments)})


def _is_meant_for_guard(variable: str) -> bool:
    """A typo in the word `GUARD` counts too. Otherwise the variable would be ignored silently."""
    product, _, rest = variable.upper().partition("_")
    return product == "MASKWRIGHT" and bool(get_close_matches(rest.partition("_")[0], ["GUARD"], 1, 0.75))
