"""`maskwright generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
import sys
from contextlib import suppress
from typing import Any

from maskwright.cli import constraint, prompting, trace_table
from maskwright.cli.prompting import report
from maskwright.decoding import Decoder, GenerationError, Result, Server
from maskwright.decoding.decoder import BATCH_TOKENS
from maskwright.decoding.runners import runner_of
from maskwright.errors import printable


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "generate",
        help="run a model, and print output that satisfies a constraint",
        description="Run a model. The output goes to stdout, and progress to stderr.",
        epilog="Exit status: 0 for valid output, 1 if it was cut off or none was reached, 2 for bad input.",
    )
    parser.add_argument(
        "--trace", action="store_true", help="show on stderr where the mask overrode the model"
    )
    constraint.add_arguments(parser, for_writing=True)
    prompting.add_prompt_arguments(parser)
    prompting.add_decoding_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    prompt = prompting.with_system(args, prompting.prompt_text(args, constraint.constraint_files(args)))
    task = prompting.task_from(args, trace=args.trace)
    # A file or another program would take a cut-off text for the answer, so only a terminal gets a stream.
    is_streamed = sys.stdout.isatty() and not args.fail_if_cut
    model = prompting.load_model(args)
    if isinstance(model, Server):
        # A server's text cannot be printed before it has been checked.
        is_streamed = False
        ((_, answer),) = runner_of(model).as_finished(task, [(0, prompt)], BATCH_TOKENS)
        if answer.error is not None and not isinstance(answer.error, GenerationError):
            raise answer.error
    else:
        decoder, pending = Decoder(model), task.start(model, prompt, stream=is_streamed)
        decoder.add(pending.job)
        with suppress(GenerationError):  # The answer has it.
            for text in decoder.stream(pending.job):
                if is_streamed:
                    _write(text)
        answer = task.answer(pending)
    if answer.value and not is_streamed:
        _write(answer.value)
    if answer.result:
        _report_progress(answer.result)
    if isinstance(answer.error, GenerationError):
        report(f"\nerror: {prompting.problem_with(answer, args.max_tokens)}")
        if answer.error.text and not is_streamed:
            report("The text so far, which is not an answer:")
            report("\n".join(map(printable, answer.error.text.split("\n"))))
        return 1
    if answer.cut:
        report(f"warning: {prompting.problem_with(answer, args.max_tokens)}")
    return 0


def _write(text: str) -> None:
    # Bytes, so that neither the locale nor the platform's line ends change what was matched.
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def _report_progress(result: Result) -> None:
    report("")
    if result.thought:
        report("Thought:\n" + "\n".join(map(printable, result.thought.split("\n"))))
    if result.trace is not None:
        report(trace_table.render(result.trace, colour=trace_table.wants_colour(sys.stderr)))
    for recovery in result.recoveries:
        report(f"Recovered ({recovery.action}): {recovery.explanation}")
    passes = f" Forward passes: {result.forward_passes}." if result.token_ids or result.forward_passes else ""
    report(f"Tokens: {result.completion_tokens}.{passes}")
