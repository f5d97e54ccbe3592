"""A whole grammar as the `format` of a string, which is how one becomes a field of a pydantic class.

The format's name holds the grammar's recipe as JSON, `[kind, source, options]`, in which a composed grammar's
source lists the recipes of its parts. The schema so stays plain data, which can be saved or sent to a server.
"""

from __future__ import annotations

from typing import Any

from maskwright.compiler.recipe import Recipe, read, restored_options
from maskwright.errors import GrammarError
from maskwright.frontends import exact_json, text_formats
from maskwright.frontends.json_schema.source import parse_json
from maskwright.frontends.kinds import KINDS
from maskwright.frontends.observer import Observer
from maskwright.ir.nodes import Node
from maskwright.limits import Work

_TEXT_KINDS = ("regex", "choice", "substring", "gbnf", "lark", "sequence", "any_of", "repeat")


def string_keywords(recipe: Recipe) -> dict[str, Any]:
    """The keywords that hold a JSON string to the texts of a grammar."""
    if recipe.front_end.is_only_labels:
        return {"enum": list(recipe.source)}
    definition = exact_json.dumps(_as_data(recipe), ensure_ascii=False)
    return {"format": text_formats.TextGrammar(text_formats.RECIPE, definition).format}


def node_of(definition: str, work: Work) -> Node:
    """The grammar in such a format. It may come from a client, so it is checked like any other source."""
    try:
        return _built(parse_json(definition, work.limits), work)
    except GrammarError:
        raise
    except (TypeError, ValueError):
        raise GrammarError("this is not a grammar as Maskwright writes one", keyword="format") from None


def _as_data(recipe: Recipe) -> list[Any]:
    _check_kind(recipe.kind)
    source = (
        [_as_data(part.recipe) for part in recipe.source] if recipe.front_end.has_parts else recipe.source
    )
    return [recipe.kind, source, recipe.saved_options()]


def _built(data: Any, work: Work) -> Node:
    kind, source, options = data
    _check_kind(kind)
    work.spend(10)
    if KINDS[kind].has_parts:
        source = [_built(part, work) for part in source]
    recipe = read(kind, source, restored_options(KINDS[kind], options), work.limits)
    return recipe.front_end.build(recipe.source, recipe.options, work, Observer())


def _check_kind(kind: Any) -> None:
    if kind not in _TEXT_KINDS:
        raise GrammarError(
            f"a field can have a grammar of these kinds: {', '.join(_TEXT_KINDS)}; for JSON, give it a class"
        )
