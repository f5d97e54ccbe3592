"""Finds the place and the keyword that leave a schema with no valid document."""

from __future__ import annotations

from collections.abc import Iterator

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.json_grammar.builder import JsonGrammarBuilder
from maskwright.frontends.json_schema.keywords import APPLICATORS, REFERENCES
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_schema.shapes import Array, Object
from maskwright.frontends.json_schema.terms import All, Subschema, Term
from maskwright.ir.nodes import NOTHING

# Keywords are added one at a time, and the first that leaves no valid value is blamed. These are added first
# and last, and all other keywords in between.
_FIRST = ("type", "nullable", "enum", "const", "format", "pattern", "properties", "patternProperties")
_LAST = ("required", "minProperties", "minItems", "uniqueItems")


def blame(builder: JsonGrammarBuilder) -> GrammarError:
    """The error for a root that matches nothing. If the search runs out of work, it names where it got to."""
    error = GrammarError(
        "no document is valid here; look for keywords that contradict each other", pointer=""
    )
    if builder.has_left_out:
        error.message += ", or that leave only documents which docs/json-schema.md lists as narrowed away"
    term = builder.algebra.reader.root
    seen = {term}
    try:
        while subschemas := _subschemas(term):
            schema = next((each for each in subschemas if _is_empty(builder, each)), subschemas[-1])
            error.pointer, error.keyword = schema.place.pointer(), min(schema.keywords, default=None)
            context = [] if _is_empty(builder, schema) else subschemas[:-1]
            error.keyword = _last_straw(builder, schema, context) or error.keyword
            causes = [
                part for part in _needs(builder, schema) if _subschemas(part) and _is_empty(builder, part)
            ]
            fresh = [part for part in causes if part not in seen]
            if not fresh:
                if causes:
                    error.message = "no document is valid: this recursion never ends; make a part optional"
                break
            term = fresh[0]
            seen.add(term)
    except GrammarError:
        pass
    return error


def _subschemas(term: Term) -> list[Subschema]:
    return [part for part in (term.parts if isinstance(term, All) else [term]) if isinstance(part, Subschema)]


def _is_empty(builder: JsonGrammarBuilder, term: Term) -> bool:
    node = builder.build(term)
    return node is NOTHING or load_counted(node, builder.work).is_empty


def _needs(builder: JsonGrammarBuilder, schema: Subschema) -> Iterator[Term]:
    """The terms that must have a value if the subschema is to have one."""
    algebra = builder.algebra
    meaning = algebra.reader.meaning(schema)
    parts = meaning.parts if isinstance(meaning, All) else (meaning,)
    yield from (part for part in parts if isinstance(part, Subschema))
    for form in (algebra.form(schema), parts[0].form or ()):
        for shape in form:
            if isinstance(shape, Object):
                yield from (shape.properties[name] for name in shape.required)
            elif isinstance(shape, Array):
                yield from map(shape.item, range(min(shape.low, len(shape.prefix) + 1)))


def _last_straw(builder: JsonGrammarBuilder, schema: Subschema, context: list[Subschema]) -> str | None:
    keywords = sorted(schema.keywords, key=_rank)
    for count, keyword in enumerate(keywords, 1):
        # `nullable` widens `type`, so the two are only ever tried together.
        tried = frozenset(keywords[:count]) | (schema.keywords & {"nullable", "minContains"})
        partial = Subschema(schema.data, tried, schema.place, schema.scope)
        if _is_empty(builder, builder.algebra.terms.all_of([*context, partial])):
            return keyword
    return None


def _rank(keyword: str) -> tuple[int, int, str]:
    if keyword in _FIRST:
        return 0, _FIRST.index(keyword), ""
    if keyword in _LAST:
        return 2, _LAST.index(keyword), ""
    return (
        (3, keyword not in REFERENCES, keyword)
        if keyword in APPLICATORS
        else (1, keyword != "prefixItems", keyword)
    )
