"""`maskwright batch`: run a model under a constraint on each row of a file."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from maskwright.cache.compilation import compilation_of
from maskwright.cli import constraint, files, prompting
from maskwright.cli.batch_csv import DELIMITERS, CsvFormat
from maskwright.cli.batch_output import Format, open_output
from maskwright.cli.batch_records import LINE_START, JsonLines, RowRecord, job_name, record_of
from maskwright.cli.classes import class_named
from maskwright.cli.images import ImageColumns
from maskwright.cli.rows import Row, Template, columns_of, read_rows
from maskwright.decoding import Answer
from maskwright.decoding.batches import check_batch_tokens, progress_bar
from maskwright.decoding.decoder import BATCH_TOKENS
from maskwright.decoding.remote.server import Server
from maskwright.decoding.runners import runner_of
from maskwright.decoding.task import Task


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="run a model on each row of a CSV or JSON Lines file",
        description="Write a record for each row. A rerun does those that are missing, failed or cut.",
        epilog="Exit status: 0 if every row has a value, 1 if some have an error, 2 for bad input.",
    )
    add = parser.add_argument
    add("--input", required=True, metavar="FILE", help="JSON Lines, or CSV with a header; - is stdin")
    add(
        "--output",
        default=files.STDIN,
        metavar="FILE",
        help="JSON Lines, or a .csv or .tsv; its finished rows are skipped (stdout)",
    )
    add("--encoding", metavar="NAME", help="the input's, such as cp1252, if it is not UTF-8 or UTF-16")
    add(
        "--image-column",
        action="append",
        default=[],
        metavar="NAME",
        help="a column of image files for the model to see, relative to the input; repeat it for several",
    )
    add(
        "--batch-tokens",
        type=int,
        default=BATCH_TOKENS,
        metavar="N",
        help="bounds memory: the most tokens in one forward pass (%(default)s)",
    )
    add(
        "--concurrency",
        type=int,
        metavar="N",
        help=f"the most requests to a server at once ({Server.concurrency})",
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
    template = Template(text, columns_of(rows), has_images=bool(args.image_column))
    pictures = ImageColumns(args.image_column, columns_of(rows), Path(args.input).parent)
    assert task.grammar is not None  # One of the flags for a constraint is required.
    recipe, named = compilation_of(task.grammar).recipe, class_named(args.json_schema)
    # The schema that we make of a class changes with the date, if a field must be in the past or the future.
    job = job_name(args, text, recipe._replace(source=named.model_json_schema()) if named else recipe)
    use = recipe.front_end.whole_schema(recipe.source, recipe.options)
    is_json, schema = (
        use is not None,
        named.model_json_schema(mode="serialization") if named else use and use.schema,
    )
    with open_output(args.output, _format(args.output, rows, job, schema)) as output:
        done = {number for number, record in output.records.items() if not _is_worth_retrying(record, args)}
        left = {number: row for number, row in enumerate(rows, 1) if number not in done}
        if output.records:
            prompting.report(
                f"{files.name_of(args.output)} already has {len(done):,} of the {len(rows):,} rows. "
                f"Retrying {len(output.records) - len(done):,} that failed or were cut short."
            )
        answers = _answers(task, template, pictures, left, args)
        with progress_bar(len(rows), done=len(done), shown=bool(left)) as bar:
            for number, answer in answers:
                answer = _as_dumped(named, answer) if named else answer
                output.add(
                    record_of(number, left[number], answer, job, max_tokens=args.max_tokens, is_json=is_json)
                )
                bar.update()
    failed = sum(record.failed for record in output.records.values())
    cut = sum(record.cut for record in output.records.values())
    advice = " (raise --max-tokens, and run again to retry them)" if cut else ""
    prompting.report(f"Rows: {len(rows):,}. With an error: {failed:,}. Cut short: {cut:,}{advice}.")
    return 1 if failed else 0


def _format(path: str, rows: Sequence[Row], job: str, schema: Any) -> Format:
    """`schema` is that of the values, or `None` if they are not JSON."""
    delimiter = DELIMITERS.get(Path(path).suffix.lower())
    if delimiter is None:
        return JsonLines(rows, job)
    if Path(path).is_file() and files.read_bytes(path, len(LINE_START)) == LINE_START:
        prompting.report(
            f"{files.name_of(path)} holds JSON Lines, so it goes on as that. For a table, name a new file."
        )
        return JsonLines(rows, job)
    keys = schema.get("properties") if isinstance(schema, dict) else None
    return CsvFormat(rows, job, list(keys) if isinstance(keys, dict) else [], delimiter, schema is not None)


def _as_dumped(named: Any, answer: Answer[Any]) -> Answer[Any]:
    """With what the class makes of the text: its defaults are filled in, and its validators have run."""
    if answer.error is not None:
        return answer
    try:
        return Answer(
            named.model_validate_json(answer.value).model_dump_json(by_alias=True), None, answer.result
        )
    except Exception as error:  # The class is the user's code.
        return Answer(None, error, answer.result)


def _is_worth_retrying(record: RowRecord, args: argparse.Namespace) -> bool:
    """An answer that a budget closed is kept, unless this run has more room or counts it as a failure."""
    return record.failed or (record.cut and (args.max_tokens > record.max_tokens or args.fail_if_cut))


def _answers(
    task: Task, template: Template, pictures: ImageColumns, rows: Mapping[int, Row], args: argparse.Namespace
) -> Iterator[tuple[int, Answer[Any]]]:
    """The model is loaded at once, before the progress bar starts, and only if some row has a prompt."""
    prompts = {}
    refused: dict[int, Answer[Any]] = {}
    for number, row in rows.items():
        try:
            prompts[number] = prompting.with_system(args, template.fill(row), pictures.of(row))
        except ValueError as error:
            refused[number] = Answer(None, error, None)
    if not prompts:
        return iter(refused.items())
    answered = runner_of(prompting.load_model(args)).as_finished(task, prompts.items(), args.batch_tokens)
    return chain(refused.items(), answered)
