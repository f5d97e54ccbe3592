"""Hands a recipe to its front end."""

from __future__ import annotations

from importlib import import_module

from maskwright.cache.entry import Product, Unenforced
from maskwright.cache.recipe import COMPOSED_KINDS, Recipe
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import json_schema
from maskwright.ir import nodes
from maskwright.ir.table import flatten
from maskwright.limits import Limits, Work


def compile_recipe(recipe: Recipe, work: Work) -> Product:
    kind, source, options = recipe
    if kind == "json_schema":
        schema = json_schema.parse_loaded(source, work, **options)
        unenforced = tuple(
            [Unenforced(item.pointer, item.keyword, item.reason) for item in schema.unenforced]
        )
        return Product(flatten(schema.root), unenforced, tuple(schema.warnings))
    if kind in COMPOSED_KINDS:
        return _compose(recipe, work)
    if kind == "token":
        node = (
            nodes.Token(names=(source,)) if isinstance(source, str) else nodes.Token(ids=((source, source),))
        )
    elif kind == "text_until":
        node = import_module("maskwright.frontends.compose").text_until(source)
    else:
        node = import_module(f"maskwright.frontends.{kind}").parse(source, work, **options)
    return Product(flatten(node))


def _compose(recipe: Recipe, work: Work) -> Product:
    kind, parts, options = recipe
    tables = [part._node for part in parts]
    # Tables are embedded by copying, so composing a grammar with itself again and again can double its size.
    work.spend(sum(max(table.count, len(table.table) // 64) for table in set(tables)))
    node: nodes.Node
    if kind == "sequence":
        node = nodes.Seq(tables)
    elif kind == "any_of":
        node = nodes.Alt(tables)
    elif kind == "repeat":
        node = _repeat(tables[0], work.limits, **options)
    else:
        node = import_module("maskwright.frontends.compose").after_reasoning(tables[0], **options)
    return Product(flatten(node), tuple(dict.fromkeys(item for part in parts for item in part.unenforced)))


def _repeat(body: nodes.Node, limits: Limits, low: int = 0, high: int | None = None) -> nodes.Node:
    if low < 0 or (high is not None and high < low):
        raise GrammarError(f"a repeat needs 0 <= low <= high, not low={low} and high={high}")
    if max(low, high or 0) > limits.max_repeat:
        raise LimitError.past("max_repeat", limits.max_repeat)
    return nodes.Repeat(body, low, high)
