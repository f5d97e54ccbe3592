"""Reads the keywords that speak of a value's own type, size and members into shapes."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends.json_schema import scalars
from maskwright.frontends.json_schema.keywords import (
    ARRAY_KEYWORDS,
    BARE_INTEGER,
    DRAFT_4,
    NUMBER_KEYWORDS,
    OBJECT_KEYWORDS,
    QUOTE,
    STRING_KEYWORDS,
)
from maskwright.frontends.json_schema.patterns import Pattern, Patterns
from maskwright.frontends.json_schema.references import Place
from maskwright.frontends.json_schema.shapes import (
    ANY_ARRAY,
    ANY_NUMBER,
    ANY_OBJECT,
    ANY_STRING,
    DRAFT_4_INTEGER,
    EVERYTHING,
    INTEGER,
    NO,
    NULL,
    YES,
    Array,
    Bound,
    Count,
    Exact,
    Form,
    KeyRule,
    Number,
    Object,
    Shape,
    String,
    lower_limit,
)
from maskwright.frontends.json_schema.source import MAX_DIGITS, describe
from maskwright.frontends.json_schema.terms import (
    FALSE,
    TRUE,
    Leaf,
    Origin,
    ReferenceScope,
    Subschema,
    Term,
    TermBuilder,
)
from maskwright.limits import Work

TYPES: dict[str, Form] = {
    "null": (NULL,),
    "boolean": (YES, NO),
    "integer": (INTEGER,),
    "number": (ANY_NUMBER,),
    "string": (ANY_STRING,),
    "array": (ANY_ARRAY,),
    "object": (ANY_OBJECT,),
}
DRAFT_4_TYPES = {**TYPES, "integer": (DRAFT_4_INTEGER,)}
_ONLY_STRINGS = {str}


class TermReader(Protocol):
    """Reads the subschemas under a keyword, and holds what one compile shares. `Reader` is the one."""

    work: Work
    lenient: bool
    terms: TermBuilder
    patterns: Patterns

    def term(self, data: Any, parent: Place, steps: tuple[str | int, ...], scope: ReferenceScope) -> Term: ...
    def target(self, keywords: Keywords, keyword: str) -> Term: ...
    def conditions(self, keywords: Keywords) -> Iterator[tuple[Origin, Term, Term, Term]]: ...


class Keywords:
    """One subschema's keywords, each checked as it is read."""

    __slots__ = ("data", "present", "reader", "schema")

    def __init__(self, reader: TermReader, schema: Subschema) -> None:
        self.reader = reader
        self.schema = schema
        self.data = schema.data
        self.present = schema.keywords

    def error(self, keyword: str, message: str) -> GrammarError:
        return GrammarError(message, pointer=self.schema.place.pointer(), keyword=keyword)

    def _wrong(self, keyword: str, expected: str, value: Any) -> GrammarError:
        return self.error(keyword, f"must be {expected}, not {describe(value)}")

    def _past(self, keyword: str, limit: str) -> LimitError:
        setting = getattr(self.reader.work.limits, limit)
        return LimitError.past(limit, setting, pointer=self.schema.place.pointer(), keyword=keyword)

    def child(self, keyword: str, *steps: str | int) -> Term:
        """The subschema under a keyword; with none there, `TRUE`."""
        if keyword not in self.present:
            return TRUE
        data = self.data[keyword][steps[0]] if steps else self.data[keyword]
        return self.reader.term(data, self.schema.place, (keyword, *steps), self.schema.scope)

    def children(self, keyword: str) -> list[Term]:
        if keyword not in self.present:
            return []
        if type(self.data[keyword]) is not list:
            raise self._wrong(keyword, "an array of schemas", self.data[keyword])
        return [self.child(keyword, index) for index in range(len(self.data[keyword]))]

    def mapping(self, keyword: str) -> dict[str, Any]:
        value = self.data[keyword] if keyword in self.present else {}
        if type(value) is not dict:
            raise self._wrong(keyword, "an object", value)
        self.reader.work.spend(4 * len(value))
        return value

    def text(self, keyword: str) -> str:
        value = self.data[keyword]
        if type(value) is not str:
            raise self._wrong(keyword, "a string", value)
        return value

    def pattern(self, keyword: str, source: str) -> Pattern:
        try:
            return self.reader.patterns.of_regex(source)
        except GrammarError as error:
            error.pointer, error.keyword = self.schema.place.pointer(), keyword
            error.line = error.column = None
            raise

    def _flag(self, keyword: str) -> bool:
        value = self.data[keyword] if keyword in self.present else False
        if type(value) is not bool:
            raise self._wrong(keyword, "true or false", value)
        return value

    def _names(self, keyword: str, value: Any) -> dict[str, None]:
        if type(value) is not list or not _ONLY_STRINGS.issuperset(map(type, value)):
            raise self._wrong(keyword, "an array of property names", value)
        self.reader.work.spend(len(value))
        return dict.fromkeys(value)

    def _exact(self, keyword: str, value: Any) -> Exact:
        limit = min(self.reader.work.limits.max_number_digits, MAX_DIGITS)
        if type(value) is int:
            if value.bit_length() > 3 * limit and abs(value) >= 10**limit:
                raise self._past(keyword, "max_number_digits")
            return value
        if type(value) is not Decimal:
            raise self._wrong(keyword, "a number", value)
        if not value:
            return 0
        if max(value.adjusted() + 1, 0) + max(-int(value.as_tuple().exponent), 0) > limit:
            raise self._past(keyword, "max_number_digits")
        self.reader.work.spend(8)
        numerator, denominator = value.as_integer_ratio()
        return numerator if denominator == 1 else Fraction(numerator, denominator)

    def _most(self, keyword: str) -> int | None:
        if keyword not in self.present:
            return None
        count = self._exact(keyword, self.data[keyword])
        if not isinstance(count, int) or count < 0:
            raise self._wrong(keyword, "a whole number from 0", self.data[keyword])
        return count

    def _least(self, keyword: str, default: int = 0) -> int:
        if keyword not in self.present:
            return default
        count = self._most(keyword) or 0
        if count > self.reader.work.limits.max_repeat:
            raise self._past(keyword, "max_repeat")
        return count

    def own_form(self) -> Form:
        """What `type` and the keywords for each type allow."""
        present = self.present
        form: Form = ()
        shape: Shape | None
        for shape in self._types() if "type" in present else EVERYTHING:
            if shape is ANY_OBJECT and not present.isdisjoint(OBJECT_KEYWORDS):
                shape = self._object()
            elif shape is ANY_STRING and not present.isdisjoint(STRING_KEYWORDS):
                shape = self._string()
            elif shape is ANY_ARRAY and not present.isdisjoint(ARRAY_KEYWORDS):
                shape = self._array()
            elif type(shape) is Number and not present.isdisjoint(NUMBER_KEYWORDS):
                shape = self._number(shape)
            if shape is not None:
                form += (shape,)
        return form

    def _types(self) -> Form:
        is_bare = self.schema.scope.resource.draft is DRAFT_4 or self.data.get("format") == BARE_INTEGER
        types = DRAFT_4_TYPES if is_bare else TYPES
        value = self.data["type"]
        if type(value) is str and value in types and "nullable" not in self.present:
            return types[value]
        names = value if type(value) is list else [value]
        for name in names:
            if name is None:
                raise self.error("type", 'the name of a type is a string; write "null" in quotes')
            if type(name) is not str or name not in types:
                raise self._wrong("type", f"one of {', '.join(types)}", name)
        chosen = dict.fromkeys([*names, "null"] if self._flag("nullable") else names)
        if "number" in chosen:
            chosen.pop("integer", None)
        return sum(map(types.__getitem__, chosen), ())

    def _number(self, base: Number) -> Number | None:
        step = origin = None
        if "multipleOf" in self.present:
            step = self._exact("multipleOf", self.data["multipleOf"])
            origin = Origin(self.schema.place, "multipleOf")
            if step <= 0:
                raise self._wrong("multipleOf", "above 0", self.data["multipleOf"])
        shape = Number(
            scalars.higher_floor(*self._bounds("minimum", "exclusiveMinimum")),
            scalars.lower_ceiling(*self._bounds("maximum", "exclusiveMaximum")),
            scalars.common_step(base.step, step),
            point=base.point,
            integer=base.integer,
            origin=origin,
        )
        return scalars.settle_number(shape)

    def _bounds(self, keyword: str, exclusive_keyword: str) -> tuple[Bound | None, Bound | None]:
        exclusive = self.data[exclusive_keyword] if exclusive_keyword in self.present else False
        bound = None
        if keyword in self.present:
            bound = Bound(self._exact(keyword, self.data[keyword]), exclusive is True)
        return bound, None if type(exclusive) is bool else Bound(
            self._exact(exclusive_keyword, exclusive), True
        )

    def _string(self) -> String | None:
        patterns = []
        if "pattern" in self.present:
            patterns.append(self.pattern("pattern", self.text("pattern")))
        if "format" in self.present and (known := self.reader.patterns.of_format(self.text("format"))):
            patterns.append(known)
        if self._flag(QUOTE) and (quotes := self.reader.patterns.quotes):
            patterns.append(quotes)
        low, high = self._least("minLength"), self._most("maxLength")
        if not (patterns or low or high is not None):
            return ANY_STRING
        return scalars.settle_string(
            String(low, high, tuple(patterns), values=patterns[0].words if patterns else None)
        )

    def item_keywords(self) -> tuple[str, str]:
        """The keywords for the leading items and for the rest, which 2020-12 renamed."""
        if "items" in self.present and type(self.data["items"]) is list:
            if "prefixItems" in self.present:
                raise self._wrong("items", "one schema beside `prefixItems`", self.data["items"])
            return "items", "additionalItems"
        return "prefixItems", "items"

    def _array(self) -> Array | None:
        leading, remaining = self.item_keywords()
        prefix, rest = tuple(self.children(leading)), self.child(remaining)
        low, high = self._least("minItems"), self._most("maxItems")
        if rest is FALSE:
            rest, high = TRUE, lower_limit(high, len(prefix))
        counts: tuple[Count, ...] = ()
        if "contains" in self.present:
            counts = (
                Count(self.child("contains"), self._least("minContains", 1), self._most("maxContains")),
            )
        unique = Origin(self.schema.place, "uniqueItems") if self._flag("uniqueItems") else None
        return Array(prefix, rest, low, high, counts, unique) if high is None or low <= high else None

    def _object(self) -> Object:
        present = self.present
        properties: dict[str, Term] = {}
        shape = Object(properties)
        if "properties" in present:
            term, place, scope = (
                self.reader.term,
                Place(self.schema.place, ("properties",)),
                self.schema.scope,
            )
            for name, data in self.mapping("properties").items():
                properties[name] = term(data, place, (name,), scope)
            shape.orders = (tuple(properties),)
        if type(ordering := self.data.get("propertyOrdering")) is list:
            self.reader.work.spend(len(ordering))
            names = (name for name in ordering if type(name) is str and name in properties)
            shape.fixed_orders = (tuple(dict.fromkeys(names)),)
        if "patternProperties" in present:
            shape.rules = tuple(
                KeyRule(self.child("patternProperties", source), self.pattern("patternProperties", source))
                for source in self.mapping("patternProperties")
            )
            for name in tuple(properties):
                self._apply_rules(shape, properties, name)
        if "additionalProperties" in present:
            patterns = tuple(rule.pattern for rule in shape.rules if rule.pattern) if shape.rules else ()
            shape.rules += (KeyRule(self.child("additionalProperties"), None, patterns),)
        if "required" in present:
            shape.required = self._names("required", self.data["required"])
        mentioned = shape.required
        if "dependencies" in present or "dependentRequired" in present:
            shape.implies = self._implications()
            mentioned = dict.fromkeys([*mentioned, *(name for pair in shape.implies for name in pair)])
        for name in mentioned:
            if name not in properties:
                self._apply_rules(shape, properties, name)
        if "propertyNames" in present:
            shape.keys = self.child("propertyNames")
        if "minProperties" in present or "maxProperties" in present:
            shape.low, shape.high = self._least("minProperties"), self._most("maxProperties")
        return shape

    def _apply_rules(self, shape: Object, properties: dict[str, Term], name: str) -> None:
        values = [rule.value for rule in shape.rules if rule.applies_to(name)]
        properties[name] = self.reader.terms.all_of([properties.get(name, TRUE), *values])

    def _implications(self) -> tuple[tuple[str, str], ...]:
        return tuple(
            (name, needed)
            for keyword in ("dependencies", "dependentRequired")
            for name, value in self.mapping(keyword).items()
            if keyword == "dependentRequired" or type(value) is list
            for needed in self._names(keyword, value)
            if needed != name
        )

    def constants(self, keyword: str) -> Term:
        """The values that `enum` or `const` lists."""
        values = self.data[keyword] if keyword == "enum" else [self.data[keyword]]
        if type(values) is not list:
            raise self._wrong(keyword, "an array", values)
        self.reader.work.spend(len(values))
        if set(map(type, values)) == _ONLY_STRINGS:
            return Leaf((String(values=dict.fromkeys(values)),))
        return self._listing(keyword, values)

    def _listing(self, keyword: str, values: list[Any]) -> Term:
        strings: dict[str, None] = {}
        numbers: dict[Exact, None] = {}
        atoms: dict[Shape, None] = {}
        containers = []
        for value in values:
            self.reader.work.spend(3)
            if type(value) is str:
                strings[value] = None
            elif value is None or type(value) is bool:
                atoms[NULL if value is None else YES if value else NO] = None
            elif type(value) is list:
                items = tuple([self._listing(keyword, [item]) for item in value])
                containers.append(Leaf((Array(items, TRUE, len(items), len(items)),)))
            elif type(value) is dict:
                members = {name: self._listing(keyword, [item]) for name, item in value.items()}
                containers.append(Leaf((Object(members, members.keys(), (KeyRule(FALSE),)),)))
            else:
                numbers[self._exact(keyword, value)] = None
        shapes = [
            *atoms,
            *[String(values=strings)] * bool(strings),
            *[Number(values=numbers)] * bool(numbers),
        ]
        self.reader.work.spend(12)
        listed = [Leaf(tuple(shapes)), *containers] if shapes else containers
        return self.reader.terms.some_of(listed, Origin(self.schema.place, keyword))
