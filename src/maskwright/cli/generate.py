"""`maskwright generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from maskwright.cli import constraint
from maskwright.errors import printable

if TYPE_CHECKING:
    from maskwright.decoding import Result

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "generate",
        help="run a model, and print output that satisfies a constraint",
        description="Run a model through transformers. The output goes to stdout, and progress to stderr.",
        epilog="Exit status: 0 for valid output, 1 if none was reached, 2 for bad input.",
    )
    constraint.add_arguments(parser)
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, metavar="NAME", help="hub name or folder (%(default)s)"
    )
    parser.add_argument(
        "--max-tokens",
        type=int,
        default=256,
        metavar="N",
        help="close the output within N tokens (%(default)s)",
    )
    parser.add_argument("--no-budget", action="store_true", help="cut the output off at --max-tokens instead")
    parser.add_argument(
        "--temperature", type=float, default=0.0, metavar="T", help="0, the default, is greedy"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="makes sampling repeatable")
    parser.add_argument(
        "--on-violation",
        choices=("abort", "resample", "backtrack"),
        default="backtrack",
        help="what to do when a token does not fit (%(default)s)",
    )
    parser.add_argument(
        "--beams", type=int, default=1, metavar="N", help="search with N beams instead of sampling"
    )
    parser.add_argument("prompt", metavar="PROMPT", help="the user's message")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from maskwright.decoding import Decoder, GenerationError, Options

    # Both come before the model, so that a mistake costs no download.
    grammar = constraint.grammar_from(args)
    options = Options(
        max_tokens=args.max_tokens,
        budget=not args.no_budget,
        temperature=args.temperature,
        seed=args.seed,
        on_violation=args.on_violation,
        beams=args.beams,
        stream=True,
    )
    from maskwright.integrations.transformers import TransformersModel

    _report(f"Loading {printable(args.model)} ...")
    model = TransformersModel.from_pretrained(args.model)
    decoder = Decoder(model)
    job = decoder.submit(model.encode_prompt(args.prompt), grammar, options)
    try:
        for text in decoder.stream(job):
            # Bytes, so that neither the locale nor the platform's line ends change what was matched.
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
    except GenerationError as error:
        _report(f"\nNo valid output: {error}")
        return 1
    result = job.result()
    _report(f"\n{_summary(result)}")
    return 1 if result.finish_reason == "length" else 0


def _summary(result: Result) -> str:
    lines = [f"Recovered ({recovery.action}): {recovery.explanation}" for recovery in result.recoveries]
    lines.append(f"Tokens: {result.completion_tokens}. Forward passes: {result.forward_passes}.")
    if result.finish_reason == "budget":
        lines.append("The output is valid, but was closed early; raise --max-tokens to give it more room.")
    elif result.finish_reason == "length":
        lines.append("The output was cut off; raise --max-tokens, or leave out --no-budget.")
    return "\n".join(lines)


def _report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
