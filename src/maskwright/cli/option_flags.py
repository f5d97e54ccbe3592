"""A flag for each option of a constraint, worked out from the option's declaration, and one for limits."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from maskwright.cli import files
from maskwright.frontends.json_schema.wrappers import unwrapped
from maskwright.frontends.options import Option
from maskwright.limits import Limits
from maskwright.request.options import NO_CAP

_RENAMED = {"documents": "--document", "style": "--tool-style"}


def add(group: Any, options: Mapping[str, Option], *, for_writing: bool) -> None:
    """A flag that is not given leaves no attribute in the parsed arguments, since `None` can be a value."""
    for name, option in options.items():
        if name == "for_writing":
            how = {**_how_given(option, for_writing), "default": for_writing}
        else:
            how = _how_given(option, option.when_writing if for_writing else option.default)
        how["help"] = how["help"].replace("%", "%%")  # argparse formats it.
        group.add_argument(flag_of(name), dest=name, **{"default": argparse.SUPPRESS, **how})


def given(args: argparse.Namespace, names: Iterable[str], limits: Limits) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in sorted(names) if hasattr(args, name)}
    if "documents" in options:
        options["documents"] = {uri: _read_document(path, limits) for uri, path in options["documents"]}
    return options


def add_limits(group: Any) -> None:
    group.add_argument(
        "--limit", type=pair, action="append", metavar="NAME=N", help="change a limit, as in max_nesting=200"
    )


def limits_given(args: argparse.Namespace) -> Limits:
    names, pairs = [field.name for field in fields(Limits)], args.limit or []
    for name, value in pairs:
        if name not in names:
            raise ValueError(f"--limit: there is no limit {name!r}; there are {', '.join(names)}")
        if not value.isdecimal():
            raise ValueError(f"--limit: {name} must be a whole number, not {value!r}")
    return Limits(**{name: int(value) for name, value in pairs})


def flag_of(name: str) -> str:
    return _RENAMED.get(name, "--" + name.replace("_", "-"))


def flag_given(args: argparse.Namespace, name: str) -> str:
    return flag_of(f"no_{name}" if getattr(args, name) is False else name)


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected two parts joined by =, not {text!r}")
    return name, value


def _how_given(option: Option, default: Any) -> dict[str, Any]:
    """The arguments of `add_argument`."""
    if option.types == (bool,):
        summary = option.help if default is None else f"{option.help} (default: {'on' if default else 'off'})"
        return {"action": argparse.BooleanOptionalAction, "help": summary}
    if option.types == (dict,):
        summary = f"{option.help}; repeat the flag"
        return {"type": pair, "action": "append", "metavar": "URI=FILE", "help": summary}
    summary = option.help if default is None else f"{option.help} (default: {default})"
    if int in option.types:
        metavar = None if option.words else "N"
        return {"type": partial(_word_or_number, option), "metavar": metavar, "help": summary}
    return {"choices": option.words or None, "help": summary}


def _word_or_number(option: Option, text: str) -> str | int | None:
    if text.removeprefix("-").isdecimal():
        return int(text)
    words = (*option.words, *([NO_CAP] if option.default is None else []))
    if text not in words:
        raise argparse.ArgumentTypeError(f"expected {' or '.join([*words, 'a number'])}, not {text!r}")
    return text if text in option.words else None


def _read_document(path: str, limits: Limits) -> Any:
    with files.blaming(path):
        return unwrapped(files.read_data(path, limits))[0]
