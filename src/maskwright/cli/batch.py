"""`maskwright batch`: run a model under a constraint on each row of a file."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from maskwright.cache.compilation import compilation_of
from maskwright.cli import constraint, files, prompting
from maskwright.cli.batch_output import open_output
from maskwright.cli.batch_records import RowRecord, job_name, record_of
from maskwright.cli.rows import Row, Template, read_rows
from maskwright.decoding import Answer
from maskwright.decoding.batches import BATCH_TOKENS, as_finished, check_batch_tokens, progress_bar
from maskwright.decoding.task import Task


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="run a model on each row of a CSV or JSON Lines file",
        description="Write a line of JSON for each row. A rerun does those that are missing, failed or cut.",
        epilog="Exit status: 0 if every row has a value, 1 if some have an error, 2 for bad input.",
    )
    add = parser.add_argument
    add("--input", required=True, metavar="FILE", help="JSON Lines, or CSV with a header; - is stdin")
    add("--output", default=files.STDIN, metavar="FILE", help="its finished rows are skipped (stdout)")
    add("--encoding", metavar="NAME", help="the input's, such as cp1252, if it is not UTF-8 or UTF-16")
    add(
        "--batch-tokens",
        type=int,
        default=BATCH_TOKENS,
        metavar="N",
        help="bounds memory: the most tokens in one forward pass (%(default)s)",
    )
    constraint.add_arguments(parser, for_writing=True)
    prompting.add_prompt_arguments(parser, "the user's message, with {column} for each value")
    prompting.add_decoding_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    text = prompting.prompt_text(args, [args.input, *constraint.constraint_files(args)])
    check_batch_tokens(args.batch_tokens)
    task = prompting.task_from(args)
    rows = read_rows(args.input, args.encoding)
    template = Template(text, dict.fromkeys(column for row in rows for column in row))
    assert task.grammar is not None  # One of the flags for a constraint is required.
    recipe = compilation_of(task.grammar).recipe
    job = job_name(args, text, recipe)
    is_json = recipe.front_end.whole_schema(recipe.source, recipe.options) is not None
    with open_output(args.output, rows, job) as output:
        done = {number for number, record in output.records.items() if not _is_worth_retrying(record, args)}
        left = {number: row for number, row in enumerate(rows, 1) if number not in done}
        if output.records:
            prompting.report(
                f"{files.name_of(args.output)} already has {len(done):,} of the {len(rows):,} rows. "
                f"Retrying {len(output.records) - len(done):,} that failed or were cut short."
            )
        answers = _answers(task, template, left, args)
        with progress_bar(len(rows), done=len(done), shown=bool(left)) as bar:
            for number, answer in answers:
                output.add(
                    record_of(number, left[number], answer, job, max_tokens=args.max_tokens, is_json=is_json)
                )
                bar.update()
    failed = sum(record.failed for record in output.records.values())
    cut = sum(record.cut for record in output.records.values())
    advice = " (raise --max-tokens, and run again to retry them)" if cut else ""
    prompting.report(f"Rows: {len(rows):,}. With an error: {failed:,}. Cut short: {cut:,}{advice}.")
    return 1 if failed else 0


def _is_worth_retrying(record: RowRecord, args: argparse.Namespace) -> bool:
    """An answer that a budget closed is kept, unless this run has more room or counts it as a failure."""
    return record.failed or (record.cut and (args.max_tokens > record.max_tokens or args.fail_if_cut))


def _answers(
    task: Task, template: Template, rows: Mapping[int, Row], args: argparse.Namespace
) -> Iterator[tuple[int, Answer[Any]]]:
    """The model is loaded at once, before the progress bar starts, and only if some row has a prompt."""
    prompts = {}
    refused: dict[int, Answer[Any]] = {}
    for number, row in rows.items():
        try:
            prompts[number] = prompting.with_system(args, template.fill(row))
        except ValueError as error:
            refused[number] = Answer(None, error, None)
    if not prompts:
        return iter(refused.items())
    answered = as_finished(prompting.load_model(args), task, prompts.items(), args.batch_tokens)
    return chain(refused.items(), answered)
