"""Runs the stages of one compile."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.blame import blame
from maskwright.frontends.json_schema.json_grammar.builder import JsonGrammarBuilder
from maskwright.frontends.json_schema.options import CompileOptions, completed
from maskwright.frontends.json_schema.reader import Reader, Unenforced
from maskwright.frontends.json_schema.repairs import with_repairs
from maskwright.frontends.json_schema.source import load, too_deep
from maskwright.ir import program
from maskwright.ir.nodes import NOTHING, Node
from maskwright.ir.table import Prelude
from maskwright.limits import Work

_LENIENT_MAX_SHAPES = 32


class CompiledSchema(NamedTuple):
    root: Node
    unenforced: tuple[Unenforced, ...]
    warnings: tuple[str, ...]
    """For the caller to raise as `GrammarWarning`s."""
    prelude: Prelude | None = None
    """It has many of the nodes under `root`, already flattened."""


def parse(schema: object, work: Work, **options: Any) -> CompiledSchema:
    """Compile JSON text, Python data or a pydantic class. A schema with no valid document is an error."""
    return parse_checked(load(schema, work.limits), work, **options)


def parse_checked(data: Any, work: Work, **options: Any) -> CompiledSchema:
    """The same, for what `load` gave."""
    compiled, builder = _compile(data, work, completed(options))
    if builder.may_be_empty and program.load(compiled.root, work.limits).is_empty:
        raise blame(builder)
    return compiled


def parse_loaded(data: Any, work: Work, **options: Any) -> CompiledSchema:
    """Compile what `load` gave. The caller loads the result and, if it is empty, raises `why_empty`."""
    return _compile(data, work, completed(options))[0]


def why_empty(data: Any, work: Work, **options: Any) -> GrammarError:
    """The error for a loaded schema that has no valid document, with the place and the keyword at fault."""
    return blame(_compile(data, work, completed(options))[1])


def _compile(data: Any, work: Work, options: CompileOptions) -> tuple[CompiledSchema, JsonGrammarBuilder]:
    attempt = partial(_attempt_leniently if options["lenient"] else _attempt, work, options)
    (compiled, builder), notes = with_repairs(data, attempt, at_once=options["lenient"])
    return compiled._replace(warnings=notes + compiled.warnings) if notes else compiled, builder


def _attempt_leniently(
    work: Work, options: CompileOptions, data: Any
) -> tuple[CompiledSchema, JsonGrammarBuilder]:
    # Cases are dropped only if enforcing them all does not fit, so half the work is kept for a second try.
    reserve = work.left // 2
    work.left -= reserve
    try:
        return _attempt(work, options, data)
    except LimitError as error:
        if error.limit != "max_compile_work":
            raise
    finally:
        work.left = max(work.left, 0) + reserve
    return _attempt(work, options, data, _LENIENT_MAX_SHAPES)


def _attempt(
    work: Work, options: CompileOptions, data: Any, max_shapes: int | None = None
) -> tuple[CompiledSchema, JsonGrammarBuilder]:
    try:
        reader = Reader(data, options, work)
        builder = JsonGrammarBuilder(Algebra(reader, max_shapes), options)
        root = builder.build(reader.root)
        if root is NOTHING:
            raise blame(builder)
    except RecursionError:
        raise too_deep() from None
    return CompiledSchema(root, tuple(reader.unenforced), reader.warnings(), builder.prelude), builder
