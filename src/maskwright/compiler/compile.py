"""Hands a recipe to its front end, and flattens what comes back."""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.compiler import embedded
from maskwright.compiler.product import Product
from maskwright.compiler.recipe import Part, Recipe
from maskwright.errors import GrammarError
from maskwright.frontends import text_formats
from maskwright.frontends.observer import Observer
from maskwright.ir.nodes import Compiled
from maskwright.ir.table import flatten
from maskwright.limits import Limits, Work

text_formats.READERS[text_formats.RECIPE] = embedded.node_of


def compile_recipe(recipe: Recipe, work: Work) -> Product:
    work.warnings.clear()
    observer, source, front_end = Observer(), recipe.source, recipe.front_end
    if front_end.has_parts:
        source = _embed(source, work, observer)
    root = front_end.build(source, recipe.options, work, observer)
    table = flatten(root, observer.prelude)
    return Product(table, tuple(observer.unenforced), (*observer.warnings, *work.warnings))


def why_empty(recipe: Recipe, limits: Limits) -> GrammarError:
    """The error for a recipe that compiled to a grammar with no valid output."""
    return recipe.front_end.why_empty(recipe.source, recipe.options, Work(limits))


def _embed(parts: Sequence[Part], work: Work, observer: Observer) -> list[Compiled]:
    tables = [part.product.node for part in parts]
    # Tables are embedded by copying, so composing a grammar with itself again and again can double its size.
    work.spend(sum(max(table.count, len(table.table) // 64) for table in set(tables)))
    observer.unenforced += dict.fromkeys(item for part in parts for item in part.product.unenforced)
    return tables
