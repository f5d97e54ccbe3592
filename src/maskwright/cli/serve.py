"""`maskwright serve`: a small OpenAI-compatible server."""

from __future__ import annotations

import argparse
import dataclasses
import os
import signal
import socket
import sys
from importlib.util import find_spec
from typing import Any

from maskwright.cli import option_flags
from maskwright.cli.prompting import add_drafts_argument, add_model_arguments, load_model
from maskwright.decoding.options import DEFAULT_MAX_TOKENS
from maskwright.decoding.remote.server import is_address
from maskwright.engine.grammar import Grammar
from maskwright.errors import printable
from maskwright.request.options import SERVED_OPTIONS, check_server_options

_KEYS_VARIABLE = "MASKWRIGHT_API_KEYS"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "serve",
        help="run a small OpenAI-compatible server",
        description="Serve one model, for a laptop or a test suite. At scale, use vLLM.",
    )
    add_model_arguments(parser)
    add_drafts_argument(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8000, help="0 takes any free one (%(default)s)")
    add(
        "--api-key",
        action="append",
        default=[],
        metavar="KEY",
        help=f"a key that clients may use; repeat it, or list keys with commas in {_KEYS_VARIABLE}",
    )
    add("--max-batch", type=int, default=8, metavar="N", help="sequences in a forward pass (%(default)s)")
    add("--max-queue", type=int, default=64, metavar="N", help="more requests that may wait (%(default)s)")
    add(
        "--max-tokens",
        type=int,
        default=DEFAULT_MAX_TOKENS,
        metavar="N",
        help="if a request sets none (%(default)s)",
    )
    add(
        "--on-violation",
        choices=("abort", "resample", "backtrack"),
        default="backtrack",
        help="if a request sets none (%(default)s)",
    )
    add("--guard-config", metavar="FILE", help="the guard's settings, in TOML")
    option_flags.add_limits(parser)
    writing = parser.add_argument_group("how the model writes, where a request does not say")
    writing.add_argument(
        "--no-instruction", action="store_true", help="do not describe the constraint in the prompt"
    )
    writing.add_argument(
        "--budget", action="store_true", help="close an answer validly within max_tokens, unless it has tools"
    )
    writing.add_argument("--close-tool-calls", action="store_true", help="the same for a request with tools")
    writing.add_argument(
        "--tool-style", metavar="STYLE", help="how the model writes tool calls (as its chat template shows)"
    )
    option_flags.add(writing, SERVED_OPTIONS, for_writing=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    for package in ("fastapi", "uvicorn"):
        if not find_spec(package):
            raise ModuleNotFoundError(name=package)
    from maskwright import cache
    from maskwright.guard import load_settings

    # All of this comes before the model, so that a mistake costs no download.
    _check_numbers(args)
    if is_address(args.model):
        raise ValueError("serve runs a model itself, so --model cannot be another server's address")
    keys = _api_keys(args.api_key)
    guard = load_settings(args.guard_config)
    cache.settings()
    limits = option_flags.limits_given(args)
    options = option_flags.given(args, SERVED_OPTIONS, limits)
    check_server_options(options)
    if args.tool_style is not None:
        Grammar.from_tools([], style=args.tool_style)
    with _bind(args.host, args.port) as listener:
        # One that is loaded by name has the chat template that the server needs.
        model: Any = load_model(args)
        from maskwright.server.app import create_app
        from maskwright.server.planning import DEFAULT_SETTINGS

        settings = dataclasses.replace(
            DEFAULT_SETTINGS,
            on_violation=args.on_violation,
            budget=args.budget,
            close_tool_calls=args.close_tool_calls,
            instruction=False if args.no_instruction else None,
            limits=limits,
            options=options,
        )
        app = create_app(
            model,
            args.model,
            max_batch=args.max_batch,
            max_queue=args.max_queue,
            max_tokens=args.max_tokens,
            settings=settings,
            tool_style=args.tool_style,
            drafts=not args.no_drafts,
            api_keys=keys,
            guard=guard,
        )
        _serve(app, listener, has_keys=bool(keys))
    return 0


def _check_numbers(args: argparse.Namespace) -> None:
    for flag, value, low, high in (
        ("--port", args.port, 0, 65_535),
        ("--max-batch", args.max_batch, 1, 4096),
        ("--max-queue", args.max_queue, 0, 100_000),
        ("--max-tokens", args.max_tokens, 1, 2**31 - 1),
    ):
        if not low <= value <= high:
            raise ValueError(f"{flag} must be from {low} to {high:,}, not {value}")


def _api_keys(given: list[str]) -> list[str]:
    listed = os.environ.get(_KEYS_VARIABLE)
    keys = [key.strip() for key in [*given, *([] if listed is None else listed.split(","))]]
    # An unset shell variable makes an empty key, and must not leave the server open.
    if not all(keys):
        raise ValueError(f"an API key is empty; check --api-key and {_KEYS_VARIABLE}")
    return keys


def _bind(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        if listener:
            listener.close()
        advice = "choose another --host or --port"
        raise ValueError(f"cannot listen on {printable(host)}:{port} ({error.strerror}); {advice}") from None
    return listener


def _serve(app: Any, listener: socket.socket, has_keys: bool) -> None:
    import ipaddress

    from maskwright.server.shutdown import DrainingServer

    server = DrainingServer(app)
    # Once drained, uvicorn raises the signal again for the handler that it found, which must not kill us.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    listener.listen()
    host, port = listener.getsockname()[:2]
    if not has_keys and not ipaddress.ip_address(host).is_loopback:
        print("Anyone who can reach this address may use the model; consider --api-key.", file=sys.stderr)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    print(f"The playground is at {url}/playground\nServing on {url}/v1", file=sys.stderr, flush=True)
    server.run(sockets=[listener])
