"""Warns of optional keys that no value fits. The grammar leaves them out, which their author did not mean."""

from __future__ import annotations

from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_schema.shapes import Array, KeyRule, Object
from maskwright.frontends.json_schema.source import describe
from maskwright.frontends.json_schema.terms import FALSE, Subschema, Term
from maskwright.ir.combine import chain
from maskwright.ir.nodes import NOTHING


def warn_of_lost_keys(builder: BuildContext) -> None:
    algebra, work = builder.algebra, builder.work
    # Asking the core about every key would be slow. So first ask once whether any doubtful part is empty.
    must_ask = bool(builder.suspect_keys and builder.doubtful) and (
        load_counted(chain(*builder.doubtful), work).is_empty
    )
    for shape, name, node in builder.suspect_keys:
        if (node is NOTHING or must_ask) and not algebra.reader.has_enough_warnings():
            term = shape.properties[name]
            if _is_meant_to_be_written(builder, shape, name) and load_counted(node, work).is_empty:
                place = f"at #{pointer}: " if (pointer := algebra.pointer_of(term)) else ""
                algebra.reader.warn(
                    f"key {name}",
                    f"{place}no value fits the optional key {describe(name)}, so it is never written; "
                    "look for keywords that contradict each other",
                )
    builder.suspect_keys.clear()


def _is_meant_to_be_written(builder: BuildContext, shape: Object, name: str) -> bool:
    term = shape.properties[name]
    if isinstance(term, Subschema):
        return term.keywords != {"not"}  # `{"not": {}}` is how draft 4 and zod write `false`.
    if shape in builder.union_branches:
        return False  # Splitting a schema into cases rules keys out of some of them.
    if term is not FALSE:
        return True
    # One part of an `allOf` declares it, and another has `additionalProperties: false`.
    declarations = sum(name in order for order in shape.orders)
    return KeyRule(FALSE) in shape.rules and 0 < declarations < len(shape.orders)


def needs_itself(term: Term) -> bool:
    """Whether each value of a recursive term must hold another, through required keys and items alone."""
    needed: set[Term] = set()
    pending = [term]
    while pending:
        form = pending.pop().form or ()
        parts: set[Term] = set()
        if len(form) == 1 and isinstance(form[0], Object):
            parts = {form[0].properties[name] for name in form[0].required}
        elif len(form) == 1 and isinstance(form[0], Array) and form[0].low:
            parts = {form[0].item(0)}
        pending += parts - needed
        needed |= parts
    return term in needed
