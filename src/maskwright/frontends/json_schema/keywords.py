"""Which keywords each draft has, where they hold subschemas, and which unknown names look like typos."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, lru_cache

BARE_INTEGER = "x-bare-integer"
"""A format under which, as in draft 4, `1.0` and `1e3` are no integers."""
QUOTE = "x-quote"
"""A keyword that holds a string to the text in the option `quote_from`."""

NUMBER_KEYWORDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
STRING_KEYWORDS = frozenset({"minLength", "maxLength", "pattern", "format", QUOTE})
ARRAY_KEYWORDS = frozenset(
    {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"}
    | {"contains", "minContains", "maxContains"}
)
OBJECT_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "propertyNames", "required"}
    | {"minProperties", "maxProperties", "dependencies", "dependentRequired"}
)
SCALAR_KEYWORDS = NUMBER_KEYWORDS | STRING_KEYWORDS | {"type", "nullable", "enum", "const"}
"""These hold no subschema and no reference."""
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
APPLICATORS = frozenset(
    {*REFERENCES, "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentSchemas"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
ASSERTIONS = frozenset({"type", "nullable", "enum", "const"}).union(
    NUMBER_KEYWORDS, STRING_KEYWORDS, ARRAY_KEYWORDS, OBJECT_KEYWORDS, APPLICATORS
)
ANNOTATIONS = frozenset(
    {
        "title",
        "description",
        "default",
        "examples",
        "example",
        "$comment",
        "deprecated",
        "readOnly",
        "writeOnly",
    }
    | {"contentEncoding", "contentMediaType", "discriminator"}
)
TYPE_AND_ANNOTATIONS = ANNOTATIONS | {"type"}
"""Most subschemas have no other keys."""
_STRUCTURE = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"$defs", "definitions", "contentSchema", "propertyOrdering"}
)

HOLDS_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
"""Keywords whose value is a subschema or an array of them."""
HOLDS_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependencies", "dependentSchemas", "$defs", "definitions"}
)


@dataclass(frozen=True, slots=True, eq=False)
class Draft:
    name: str
    assertions: frozenset[str]
    known: frozenset[str]
    ordinary: frozenset[str]
    """Those of `known` that cannot begin a new resource."""
    id_keyword: str
    reference_hides_siblings: bool


def _draft(name: str, assertions: frozenset[str], id_keyword: str = "$id", old: bool = False) -> Draft:
    known = assertions | ANNOTATIONS | _STRUCTURE
    return Draft(name, assertions, known, known - {id_keyword}, id_keyword, old)


_IN_2019 = ASSERTIONS - {"prefixItems", "$dynamicRef"}
_IN_7 = _IN_2019.difference(
    {"$recursiveRef", "dependentRequired", "dependentSchemas", "minContains", "maxContains"},
    {"unevaluatedItems", "unevaluatedProperties"},
)
_IN_6 = _IN_7 - {"if", "then", "else"}

DRAFT_4 = _draft("draft-04", _IN_6 - {"const", "contains", "propertyNames"}, "id", old=True)
DRAFT_2020 = _draft("2020-12", ASSERTIONS - {"$recursiveRef"})
DEFAULT_DRAFT = _draft("2020-12", ASSERTIONS)
"""With no `$schema`: 2020-12, and the older keywords that do not clash with it."""
_DRAFTS = {
    "draft-04": DRAFT_4,
    "draft-05": DRAFT_4,
    "draft-06": _draft("draft-06", _IN_6, old=True),
    "draft-07": _draft("draft-07", _IN_7, old=True),
    "draft/2019-09": _draft("2019-09", _IN_2019),
    "draft/2020-12": DRAFT_2020,
}
_DRAFT_NAME = re.compile(r"json-schema\.org/(draft-\d\d|draft/\d{4}-\d\d)/")


def draft_named(uri: str) -> Draft | None:
    """The draft that a `$schema` names: the default for a custom dialect, `None` for an unsupported draft."""
    match = _DRAFT_NAME.search(uri)
    return _DRAFTS.get(match[1]) if match else DEFAULT_DRAFT


def likely_meant(name: str) -> str | None:
    """The keyword that differs from an unknown name only in case, in separators or by one typo."""
    if not 3 <= len(name) <= 30 or name.startswith(("_", "x-", "#", "/")):
        return None
    return _nearest(name)


@lru_cache(maxsize=1024)
def _nearest(name: str) -> str | None:
    folded = name.lower().replace("_", "").replace("-", "").strip()
    exact, shortened = _keywords_by_variant()
    found = exact.get(folded) or shortened.get(folded)
    if found or len(folded) < 5:
        return found
    for index, variant in enumerate(_deletions(folded)):
        found = exact.get(variant)
        if found:
            return found
        found = shortened.get(variant)
        # Both words give `variant` by losing a letter. That is one typo only if a letter was replaced, or two
        # were swapped.
        if found and (
            variant == found[:index].lower() + found[index + 1 :].lower() or _swapped(folded, found)
        ):
            return found
    return None


def _swapped(folded: str, keyword: str) -> bool:
    return sorted(folded) == sorted(keyword.lower())


def _deletions(word: str) -> list[str]:
    return [word[:index] + word[index + 1 :] for index in range(len(word))]


@cache
def _keywords_by_variant() -> tuple[dict[str, str], dict[str, str]]:
    exact = {keyword.lower(): keyword for keyword in sorted(ASSERTIONS)}
    shortened = {
        variant: keyword for word, keyword in exact.items() if len(word) > 4 for variant in _deletions(word)
    }
    exact |= {"ref": "$ref", "property": "properties", "tpye": "type", "tyep": "type", "emun": "enum"}
    return exact, shortened
