"""`maskwright classify`: the probability of each label as a model's reply."""

from __future__ import annotations

import argparse
import json
from typing import Any

from maskwright.cli import prompting
from maskwright.decoding import GenerationError, classify
from maskwright.engine.grammar import Grammar


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "classify",
        help="print each label's probability under a model",
        description="Print each label's probability as JSON, normalised over the labels, the best first.",
    )
    parser.add_argument(
        "--label",
        "--choice",
        action="append",
        required=True,
        metavar="TEXT",
        help="one label; repeat the flag",
    )
    prompting.add_prompt_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    prompt = prompting.with_system(args, prompting.prompt_text(args))
    Grammar.from_choice(args.label)  # A bad label shows before the model loads.
    model = prompting.load_model(args)
    try:
        probabilities = classify(model, prompt, args.label, instruction=args.instruction)
    except GenerationError as error:
        prompting.report(f"No answer: {error}")
        return 1
    print(json.dumps(probabilities, ensure_ascii=False))
    return 0
