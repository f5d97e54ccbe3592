"""The guard's settings: arguments, over the environment, over a TOML file."""

from __future__ import annotations

import dataclasses
import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from maskwright.cache.config import parse_size
from maskwright.errors import printable
from maskwright.frontends.source import nearest
from maskwright.guard.identity import normalise_id
from maskwright.textfile import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PREFIX = "MASKWRIGHT_GUARD_"
_CONFIG_VARIABLE = _PREFIX + "CONFIG"
_CLIENT_SETTINGS = ("max_distinct", "max_requests", "report_floor")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_YEAR = 365 * 86_400

# OpenAI's three endpoints, then the other routes by which vLLM takes a constraint.
_PATHS = (
    *("/completions", "/responses"),
    *("/completions/batch", "/v1/messages", "/v2/chat", "/v1/generate", "/invocations"),
)


class SettingsError(ValueError):
    """A setting of the guard is unknown, or has a value that it cannot take."""


class _Unfit(Exception):
    """Says what a value should have been."""


def _number(value: Any, convert: Callable[[str], Any]) -> Any:
    try:
        return convert(value) if isinstance(value, str) else value
    except ValueError:
        return None


def _count(value: Any) -> int:
    number = _number(value, int)
    if type(number) is not int or not 0 < number < 2**53:
        raise _Unfit(f"a whole number above 0, not {_shown(value)}")
    return number


def _size(value: Any) -> int:
    try:
        return _count(parse_size(value, "size"))
    except (ValueError, _Unfit):
        raise _Unfit(f"a number of bytes above 0, such as 1000000 or 64MB, not {_shown(value)}") from None


def _limit(value: Any) -> int | None:
    if value is None or (isinstance(value, str) and value.lower() == "none"):
        return None
    try:
        return _count(value)
    except _Unfit:
        raise _Unfit(f'a whole number above 0, or "none" for no limit, not {_shown(value)}') from None


def _seconds(value: Any) -> float:
    number = _number(value, float)
    if type(number) not in (int, float) or not 0 < number <= _YEAR:
        raise _Unfit(f"a number of seconds above 0 and up to a year, not {_shown(value)}")
    return float(number)


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise _Unfit(f"some text, not {_shown(value)}")
    return value


def _mode(value: Any) -> str:
    if not isinstance(value, str) or value.lower() not in ("report", "enforce"):
        raise _Unfit(f'"report" or "enforce", not {_shown(value)}')
    return value.lower()


def _header(value: Any) -> str:
    if not isinstance(value, str) or not _HEADER_NAME.fullmatch(value):
        raise _Unfit(f"the name of a header, not {_shown(value)}")
    return value.lower()


def _network(value: Any) -> str:
    try:
        return str(ipaddress.ip_network(_text(value)))
    except ValueError:
        raise _Unfit(f"addresses or networks, such as 10.0.0.0/8, not {_shown(value)}") from None


def _path_ending(value: Any) -> str:
    if not isinstance(value, str) or not value.startswith("/"):
        raise _Unfit(f"ends of paths that start with a slash, not {_shown(value)}")
    return value.rstrip("/")


def _directory(value: Any) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise _Unfit(f"paths of directories, not {_shown(value)}")
    return os.path.abspath(os.path.expanduser(path))


def _client(value: Any) -> str:
    name = normalise_id(value) if isinstance(value, str) else None
    if name is None:
        # The likely mistake is a raw API key, so the value is not shown.
        raise _Unfit(
            "clients as reports name them: `ip:` and an address, or `key:` and 16 hex digits, "
            "which maskwright.guard.client_id(api_key) gives"
        )
    return name


def _redis_url(value: Any) -> str | None:
    if value in (None, ""):
        return None
    if not isinstance(value, str) or not value.startswith(("redis://", "rediss://", "unix://")):
        raise _Unfit("a URL that starts with redis://, rediss:// or unix://")
    return value


def _list_of(check: Callable[[Any], str]) -> Callable[[Any], tuple[str, ...]]:
    def check_all(value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        if not isinstance(value, (list, tuple, set, frozenset)):
            raise _Unfit(f"a list, not {type(value).__name__}")
        return tuple(check(item) for item in value)

    return check_all


def _clients(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping) or not all(isinstance(own, Mapping) for own in value.values()):
        raise _Unfit('one table for each client, such as [clients."ip:10.0.0.7"] in the TOML file')
    return {
        _client(name): _checked(own, f" for the client {_client(name)}", _CLIENT_SETTINGS)
        for name, own in value.items()
    }


def _shown(value: Any) -> str:
    return printable(repr(value)[:60])


def _setting(default: Any, check: Callable[[Any], Any], **options: Any) -> Any:
    factory = default if callable(default) else lambda: default
    return field(default_factory=factory, metadata={"check": check}, **options)


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """Checked settings; docs/operations.md describes each. `load_settings` also reads them from outside."""

    mode: str = _setting("report", _mode)
    max_distinct: int | None = _setting(100, _limit)
    window_seconds: float = _setting(600, _seconds)
    max_requests: int | None = _setting(None, _limit)
    rate_window_seconds: float = _setting(60, _seconds)
    exempt: tuple[str, ...] = _setting((), _list_of(_client))
    clients: Mapping[str, Mapping[str, Any]] = _setting(dict, _clients)

    report_floor: int = _setting(25, _count)
    report_cooldown_seconds: float = _setting(900, _seconds)
    host: str = _setting(socket.gethostname, _text)

    key_headers: tuple[str, ...] = _setting(("authorization", "x-api-key"), _list_of(_header))
    trusted_proxies: tuple[str, ...] = _setting((), _list_of(_network))
    forwarded_header: str = _setting("x-forwarded-for", _header)

    paths: tuple[str, ...] = _setting(_PATHS, _list_of(_path_ending))
    max_body_bytes: int = _setting(32 * 2**20, _size)
    max_clients: int = _setting(10_000, _count)
    max_entries: int = _setting(250_000, _count)

    redis_url: str | None = _setting(None, _redis_url, repr=False)
    redis_prefix: str = _setting("maskwright", _text)
    redis_timeout_seconds: float = _setting(1, _seconds)

    watch_directories: tuple[str, ...] = _setting((), _list_of(_directory))
    watch_interval_seconds: float = _setting(30, _seconds)
    max_growth_bytes: int = _setting(256 * 2**20, _size)
    max_churn_files: int = _setting(1000, _count)

    def __post_init__(self) -> None:
        for name, value in _checked(vars(self), "", _CHECKS).items():
            object.__setattr__(self, name, value)


_CHECKS = {each.name: each.metadata["check"] for each in dataclasses.fields(GuardSettings)}


def load_settings(config: str | os.PathLike[str] | None = None, **arguments: Any) -> GuardSettings:
    """Arguments, over `MASKWRIGHT_GUARD_*` variables, over the TOML file that `config` names."""
    path = config or os.environ.get(_CONFIG_VARIABLE, "").strip()
    from_file = _from_file(os.fspath(path)) if path else {}
    return GuardSettings(**{**from_file, **_from_environment(), **_checked(arguments, "", _CHECKS)})


def _from_file(path: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(re.sub("\r\n?", "\n", read_text(path)))
    except (OSError, ValueError, RecursionError) as error:
        is_repeat = re.match("Cannot (overwrite|declare)|Duplicate", str(error))
        cause = f"{error}; keep only one of a duplicate key" if is_repeat else error
        raise SettingsError(f"cannot read the guard's settings in {printable(path)}: {cause}") from None
    if list(values) == ["guard"] and isinstance(values["guard"], dict):
        values = values["guard"]
    return _checked(values, f" in {printable(path)}", _CHECKS)


def _from_environment() -> dict[str, Any]:
    names = {_PREFIX + name.upper(): name for name in _CHECKS}
    values = {}
    for variable, text in os.environ.items():
        if not _is_meant_for_guard(variable) or variable == _CONFIG_VARIABLE:
            continue
        if variable not in names:
            raise _unknown(variable, "", [*names, _CONFIG_VARIABLE])
        values[names[variable]] = _check(names[variable], text.strip(), variable)
    return values


def _is_meant_for_guard(variable: str) -> bool:
    product, _, rest = variable.upper().partition("_")
    return product == "MASKWRIGHT" and nearest(rest.partition("_")[0], ["GUARD"], 0.75) is not None


def _checked(values: Mapping[str, Any], where: str, known: Collection[str]) -> dict[str, Any]:
    for name in values:
        if name not in known:
            raise _unknown(str(name), where, known)
    return {name: _check(name, value, f"`{name}`{where}") for name, value in values.items()}


def _check(name: str, value: Any, label: str) -> Any:
    try:
        return _CHECKS[name](value)
    except _Unfit as unfit:
        raise SettingsError(f"the guard's setting {label} must be {unfit}") from None


def _unknown(name: str, where: str, known: Collection[str]) -> SettingsError:
    # Without the prefix, which would make every variable look like every other.
    short = {each.lower().removeprefix(_PREFIX.lower()): each for each in known}
    near = nearest(re.sub("^maskwright_[a-z]*_", "", name.lower()), short)
    advice = f"did you mean `{short[near]}`?" if near else f"it has {', '.join(known)}"
    return SettingsError(f"the guard has no setting `{printable(name[:80])}`{where}; {advice}")
