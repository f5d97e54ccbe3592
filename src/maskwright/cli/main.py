"""Parses the command line, runs a subcommand, and turns what it raises into a message."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from maskwright.cli import batch, cache, check, classify, doctor, generate, sample, serve
from maskwright.errors import GrammarWarning, printable
from maskwright.version import __version__

_EXTRAS = {
    "torch": "transformers",
    "transformers": "transformers",
    "jinja2": "transformers",
    "fastapi": "serve",
    "starlette": "serve",
    "uvicorn": "serve",
    "redis": "redis",
    "openai": "openai",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 for success, 1 for output that is not valid, and 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", GrammarWarning)
            warnings.showwarning = lambda message, *_, **__: _report("warning", str(message))
            return int(args.run(args))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python would fail again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ImportError as error:
        _report("error", _missing_extra(error, args.command))
    except OSError as error:
        _report(
            "error", f"{printable(str(error.filename))}: {error.strerror}" if error.filename else str(error)
        )
    except ValueError as error:
        _report("error", str(error))
    except MemoryError as error:
        _report("error", str(error) or "out of memory")
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="maskwright", description="Structured output for language models.")
    parser.add_argument("--version", action="version", version=f"maskwright {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (generate, batch, classify, check, sample, serve, cache, doctor):
        module.add_parser(subparsers)
    return parser


def _missing_extra(error: ImportError, command: str) -> str:
    package = (error.name or "").partition(".")[0]
    if not isinstance(error, ModuleNotFoundError) or package not in _EXTRAS:
        return str(error)
    extra = "serve" if command == "serve" and package != "redis" else _EXTRAS[package]
    return f"{package} is not installed; add Maskwright's `{extra}` extra: pip install 'maskwright[{extra}]'"


def _report(kind: str, message: str) -> None:
    print(f"{kind}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
