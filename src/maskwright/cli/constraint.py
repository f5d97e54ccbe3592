"""The flags that name a constraint, for every subcommand that takes one."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from maskwright.cli import files, option_flags
from maskwright.cli.classes import class_named
from maskwright.cli.option_flags import flag_of
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError, GrammarWarning, printable
from maskwright.frontends.json_schema.keywords import ASSERTIONS
from maskwright.frontends.json_schema.wrappers import unwrapped
from maskwright.frontends.kinds import kind_named
from maskwright.limits import Limits


class _Source(NamedTuple):
    """How one kind of constraint is given on the command line."""

    metavar: str
    help: str
    read_file: Callable[[str, Limits], Any] | None = None
    """`None` where the flag's value is the source itself."""
    action: str = "store"


def _read_schema(path: str, limits: Limits) -> Any:
    if named := class_named(path):
        return named
    schema, _ = unwrapped(files.read_data(path, limits))
    if isinstance(schema, dict) and schema and ASSERTIONS.isdisjoint(schema):
        message = "the schema's top level has no keyword that constrains anything, so any JSON is allowed"
        warnings.warn(message, GrammarWarning, stacklevel=1)
    return schema


def _read_container(path: str, limits: Limits) -> Any:
    data = files.read_data(path, limits)
    if not isinstance(data, dict | list):
        raise GrammarError("expected an object or a list")
    return data


def _read_tools(path: str, limits: Limits) -> Any:
    data = _read_container(path, limits)
    return data.get("tools", [data]) if isinstance(data, dict) else data


_SOURCES = {
    "json_schema": _Source(
        "FILE",
        "JSON or YAML, bare or in an OpenAI wrapper; or a pydantic class, as module:Class",
        _read_schema,
    ),
    "regex": _Source("PATTERN", "a regular expression for the whole text"),
    "choice": _Source("TEXT", "one allowed text; repeat the flag", action="append"),
    "gbnf": _Source("FILE", "a grammar in llama.cpp's GBNF", files.read_source),
    "lark": _Source("FILE", "a grammar in Lark's syntax", files.read_source),
    "structural_tag": _Source("FILE", "a structural tag, in JSON or YAML", _read_container),
    "tools": _Source("FILE", "an OpenAI tools list, in JSON or YAML", _read_tools),
}
_OPTIONS = {name: option for kind in _SOURCES for name, option in kind_named(kind).options.items()}


def add_arguments(parser: argparse.ArgumentParser, *, for_writing: bool = False) -> None:
    """`for_writing` is for the subcommands that have a model write, where those defaults apply."""
    group = parser.add_argument_group("constraint (one of these; a FILE may be - for stdin)")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    for kind, source in _SOURCES.items():
        add(flag_of(kind), metavar=source.metavar, help=source.help, action=source.action)

    options = parser.add_argument_group("constraint options")
    option_flags.add(options, _OPTIONS, for_writing=for_writing)
    option_flags.add_limits(options)


def constraint_files(args: argparse.Namespace) -> list[str | None]:
    """The value of each flag that names a constraint's file."""
    return [getattr(args, kind) for kind, source in _SOURCES.items() if source.read_file]


def grammar_from(args: argparse.Namespace) -> Grammar:
    """Raises `ValueError`, which names the file if one is at fault, or `OSError`."""
    kind = next(kind for kind in _SOURCES if getattr(args, kind) is not None)
    given, read_file = getattr(args, kind), _SOURCES[kind].read_file
    limits = option_flags.limits_given(args)
    options = _options(args, kind, limits)
    compile_source: Callable[..., Grammar] = getattr(Grammar, f"from_{kind}")
    if read_file is None:
        grammar = compile_source(given, limits=limits, **options)
    else:
        with files.blaming(given):
            source = read_file(given, limits)
            try:
                grammar = compile_source(source, limits=limits, **options)
            except GrammarError:
                _refuse_other_notation(kind, source, limits)
                raise
    for item in grammar.unenforced:
        message = f"not enforced: at #{item.pointer}, `{item.keyword}`: {item.reason}"
        warnings.warn(printable(message), GrammarWarning, stacklevel=1)
    return grammar


def _refuse_other_notation(kind: str, source: Any, limits: Limits) -> None:
    from maskwright.explain.advice import other_notation

    if other := other_notation(kind, source, limits):
        name = "GBNF" if other == "gbnf" else "Lark"
        raise GrammarError(f"this is a {name} grammar; give it as {flag_of(other)}, not {flag_of(kind)}")


def _options(args: argparse.Namespace, kind: str, limits: Limits) -> dict[str, Any]:
    for name in sorted(_OPTIONS):
        if hasattr(args, name) and name not in kind_named(kind).options:
            raise ValueError(f"{option_flags.flag_given(args, name)} does not apply to {flag_of(kind)}")
    options = option_flags.given(args, _OPTIONS, limits)
    if options.get("tool_choice") not in (None, "auto", "required", "none"):
        options["tool_choice"] = {"type": "function", "function": {"name": options["tool_choice"]}}
    return options
