"""The flags that name a model, a prompt and how to decode, for every subcommand that runs a model."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from maskwright import textfile
from maskwright.cli import constraint, files, images
from maskwright.cli.classes import class_named
from maskwright.decoding import Answer, Model
from maskwright.decoding.inputs import Placement, model_of
from maskwright.decoding.options import DEFAULT_MAX_TOKENS
from maskwright.decoding.question import Prompt
from maskwright.decoding.remote.server import Server, is_address
from maskwright.decoding.results import describe_cut
from maskwright.decoding.task import Task
from maskwright.errors import printable
from maskwright.frontends.source import clean
from maskwright.integrations.images import URL

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def add_model_arguments(parser: Any, forms: str = "hub name, folder or .gguf file") -> None:
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL, metavar="NAME", help=f"{forms} (%(default)s)")
    add("--device", metavar="NAME", help="such as cpu, cuda:1 or mps (cuda if there is one)")
    add("--dtype", metavar="NAME", help="float32, bfloat16, float16 or auto (float32 on a CPU, else auto)")
    add("--gpu-layers", type=int, metavar="N", help="how many layers of a .gguf model go to the GPU (all)")


def add_drafts_argument(parser: Any) -> None:
    parser.add_argument("--no-drafts", action="store_true", help="do not verify drafts from the grammar")


def add_prompt_arguments(parser: argparse.ArgumentParser, summary: str = "the user's message") -> None:
    group = parser.add_argument_group("model and prompt")
    add_model_arguments(group, "hub name, folder, .gguf file, or a server's address")
    add = group.add_argument
    add(
        "--image",
        action="append",
        default=[],
        metavar="FILE",
        help="for the model to see; repeat it for several",
    )
    add("--system", metavar="TEXT", help="a system prompt")
    add(
        "--instruction",
        action=argparse.BooleanOptionalAction,
        help="describe the constraint in the prompt (default: on; labels are scored with and without it)",
    )
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--prompt-file", metavar="FILE", help="read PROMPT from a file")
    add("prompt", nargs="?", metavar="PROMPT", help=f"{summary}, or - to read it from stdin")


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoding")
    add = group.add_argument
    add(
        "--max-tokens",
        type=int,
        default=DEFAULT_MAX_TOKENS,
        metavar="N",
        help="an output that needs more is cut off, and fails (%(default)s)",
    )
    add(
        "--budget",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="close the output validly within --max-tokens, with values that the model may not have meant",
    )
    add("--fail-if-cut", action="store_true", help="count an output that --budget closed as a failure")
    add(
        "--think",
        action=argparse.BooleanOptionalAction,
        default="auto",
        help="let the model reply freely before it answers (default: only if its direct answer is doubtful)",
    )
    add("--temperature", type=float, default=0.0, metavar="T", help="0, the default, is greedy")
    add("--seed", type=int, metavar="S", help="makes sampling repeatable")
    add(
        "--on-violation",
        choices=("abort", "resample", "backtrack"),
        default="backtrack",
        help="what to do when a token does not fit (%(default)s)",
    )
    add("--beams", type=int, default=1, metavar="N", help="search with N beams instead of sampling")
    add_drafts_argument(group)


def task_from(args: argparse.Namespace, **more: Any) -> Task:
    flags = (
        "max_tokens",
        "budget",
        "fail_if_cut",
        "think",
        "temperature",
        "seed",
        "on_violation",
        "beams",
        "for_writing",
    )
    keywords = {name: getattr(args, name) for name in flags}
    if args.no_drafts:
        keywords["drafts"] = False
    if named := class_named(args.json_schema):
        keywords["validator"] = named.model_validate_json
    return Task(constraint.grammar_from(args), {**keywords, "instruction": args.instruction, **more})


def prompt_text(args: argparse.Namespace, other_files: Iterable[str | None] = ()) -> str:
    """Call it before `other_files` are read: only one of them all can be stdin."""
    path = files.STDIN if args.prompt == files.STDIN else args.prompt_file
    if [path, *other_files].count(files.STDIN) > 1:
        raise ValueError("stdin can be read only once; give a file in the place of one of the dashes")
    for name in args.image:
        if not URL.match(name):
            files.read_bytes(name, 1)  # A wrong name should cost no download of a model.
    text = str(args.prompt) if path is None else _read_prompt(path)
    if images.holds_image([text, args.system]):
        raise ValueError("the prompt holds an image, which is no text; give it with --image")
    return text


def _read_prompt(path: str) -> str:
    name, data = files.name_of(path), files.read_bytes(path)
    if images.is_image_file(data):
        raise ValueError(f"{name} is an image, which is no text; give it with --image")
    # Editors and `echo` end the last line with a newline, which is not part of the message.
    text = clean(textfile.decode(data, name)).rstrip()
    if not text:
        raise ValueError(f"{name}: the prompt is empty")
    return text


def with_system(args: argparse.Namespace, text: str, pictures: Sequence[Any] = ()) -> Prompt:
    """The user's message has the images of `--image`, then `pictures`, and then the text."""
    parts = [{"type": "image", "image": each} for each in (*args.image, *pictures)]
    if args.system is None and not parts:
        return text
    user = {"role": "user", "content": [*parts, {"type": "text", "text": text}] if parts else text}
    return [user] if args.system is None else [{"role": "system", "content": args.system}, user]


def load_model(args: argparse.Namespace) -> Model | Server:
    """Call it last, so that a mistake in the other flags costs no download."""
    placement = Placement(args.device, args.dtype, args.gpu_layers)
    bound = {} if getattr(args, "concurrency", None) is None else {"concurrency": args.concurrency}
    if is_address(args.model):
        placement.allow_only(reason="the model is on a server")
        return Server(args.model, **bound)
    if bound:
        raise ValueError("--concurrency is for a server; a local model is bounded by --batch-tokens")
    model = model_of(args.model, placement, lambda: report(f"Loading {printable(args.model)} ..."))
    has_images = getattr(args, "image", None) or getattr(args, "image_column", None)
    if has_images and not getattr(model, "takes_images", False):
        raise ValueError(
            f"{printable(args.model)} takes only text; name a vision-language model with --model"
        )
    return model


def problem_with(answer: Answer[Any], max_tokens: int) -> str:
    """For an answer that failed or was cut short: what happened, and which flag to change."""
    if not (answer.cut and answer.result):
        return str(answer.error).replace("max_tokens", "--max-tokens") or type(answer.error).__name__
    advice = "raise --max-tokens"
    if answer.result.finish_reason == "length" and answer.result.completion_tokens < max_tokens:
        advice = "the model's context ends before --max-tokens, so shorten the prompt"
    return f"{describe_cut(answer.result)}; {advice}"


def report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
