"""Reads schema objects into terms, one at a time and only when they are reached."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from maskwright.errors import GrammarError, LimitError, printable
from maskwright.frontends.json_schema import unevaluated
from maskwright.frontends.json_schema.assertions import DRAFT_4_TYPES, TYPES, Keywords
from maskwright.frontends.json_schema.keywords import (
    APPLICATORS,
    ASSERTIONS,
    DRAFT_4,
    REFERENCES,
    SCALAR_KEYWORDS,
    TYPE_AND_ANNOTATIONS,
    Draft,
    likely_meant,
)
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.patterns import Patterns
from maskwright.frontends.json_schema.references import ROOT, Place, Resolver, Resource, Unresolved
from maskwright.frontends.json_schema.shapes import ANY_STRING, EVERYTHING, Form, Object, only
from maskwright.frontends.json_schema.source import describe
from maskwright.frontends.json_schema.terms import (
    FALSE,
    TRUE,
    UNKNOWN,
    Leaf,
    Not,
    One,
    Origin,
    ReferenceScope,
    Subschema,
    Term,
    TermBuilder,
)
from maskwright.limits import Work

_MAX_WARNINGS = 5
_MAX_HARMLESS = 2000
_NO_KEYWORDS: frozenset[str] = frozenset()
_TYPE_ALONE = frozenset({"type"})
_REFERENCE_ALONE = frozenset({"$ref"})
# Without these, the keywords that go with them would ask for more than the schema does.
_DROPPED_WITH = {
    "properties": {"additionalProperties"},
    "patternProperties": {"additionalProperties"},
    "prefixItems": {"items"},
    "nullable": {"type"},
    "minContains": {"contains"},
}


def _shared_leaf(form: Form) -> Leaf:
    """A leaf that all compiles share, so it must never refer to anything of one compile."""
    leaf = Leaf(form)
    leaf.negation = Not(leaf)
    return leaf


TYPE_LEAVES = {name: _shared_leaf(form) for name, form in TYPES.items()}
DRAFT_4_TYPE_LEAVES = {**TYPE_LEAVES, "integer": _shared_leaf(DRAFT_4_TYPES["integer"])}


class Unenforced(NamedTuple):
    """A keyword that `lenient=True` left out, in the subschema at `pointer`."""

    pointer: str
    keyword: str
    reason: str

    def __str__(self) -> str:
        return printable(f"#{self.pointer}: `{self.keyword}` is not enforced: {self.reason}")


class Reader:
    def __init__(self, data: Any, options: CompileOptions, work: Work) -> None:
        self.work = work
        self.lenient = options["lenient"]
        self.terms = TermBuilder(work)
        self.patterns = Patterns(
            work, cap_digits=options["max_digits"] is not None, quote_from=options["quote_from"]
        )
        self.unenforced: dict[Unenforced, None] = {}
        self._resolver = Resolver(data, options["documents"] or {}, work)
        self._subschemas: dict[Hashable, Term] = {}
        self._last_with_names: dict[tuple[str, ...], dict[str, Any]] = {}
        self._harmless: set[str] = set()
        self._targets: dict[tuple[str, ReferenceScope], Term] = {}
        self._doubts: dict[str, str] = {}
        self._following = False
        self.root = self.term(data, ROOT, (), ReferenceScope(self._resolver.root))

    def term(self, data: Any, parent: Place, steps: tuple[str | int, ...], scope: ReferenceScope) -> Term:
        """The term for the subschema `data`, which lies at `steps` below `parent`."""
        if not isinstance(data, dict):
            return self._boolean(data, Place(parent, steps))
        draft = scope.resource.draft
        if TYPE_AND_ANNOTATIONS.issuperset(data):
            keywords = _TYPE_ALONE if "type" in data else _NO_KEYWORDS
        else:
            if not draft.ordinary.issuperset(data):
                scope = self._scope_of(data, parent, steps, scope)
                draft = scope.resource.draft
            keywords = draft.assertions.intersection(data)
        if keywords == _TYPE_ALONE and type(data["type"]) is str:
            term: Term | None = (DRAFT_4_TYPE_LEAVES if draft is DRAFT_4 else TYPE_LEAVES).get(data["type"])
            if term is not None:
                return term
        if not keywords:
            return TRUE
        if "$ref" in keywords and (len(keywords) == 1 or draft.reference_hides_siblings):
            if len(keywords) > 1 and (hidden := keywords - {"$ref", "type"}):
                advice = f"stands beside `$ref`, so in {draft.name} it has no effect; put both in an `allOf`"
                self._doubt(min(hidden), Place(parent, steps), advice)
            keywords = _REFERENCE_ALONE
            term = self._targets.get((data["$ref"], scope)) if type(data["$ref"]) is str else None
            if term is not None:
                return term
        key = self._identity(data, keywords, scope)
        term = self._subschemas.get(key)
        if term is None:
            self.work.spend(10)
            term = self._subschemas[key] = Subschema(data, keywords, Place(parent, steps), scope)
            if keywords is _REFERENCE_ALONE and not self._following:
                term = self._subschemas[key] = self._follow(term)
        return term

    def _scope_of(
        self, data: dict[str, Any], parent: Place, steps: tuple[str | int, ...], scope: ReferenceScope
    ) -> ReferenceScope:
        """The scope of a subschema that has an `$id` or unknown keys. It also warns of likely typos."""
        draft = scope.resource.draft
        if draft.id_keyword in data and (
            "$schema" in data or not draft.assertions.intersection(data) <= SCALAR_KEYWORDS
        ):
            scope = self._enter(scope, self._resolver.resource_of(data, Place(parent, steps), scope.resource))
            draft = scope.resource.draft
        if not self._harmless.issuperset(data.keys() - draft.known):
            self._doubt_keys(data, draft, Place(parent, steps))
        return scope

    def _identity(self, data: dict[str, Any], keywords: frozenset[str], scope: ReferenceScope) -> Hashable:
        """Large schemas repeat themselves, so copies share a term, unless `lenient` must list each."""
        if not self.lenient:
            if keywords <= SCALAR_KEYWORDS:
                pairs = [(keyword, data[keyword]) for keyword in sorted(keywords)]
                return self._text(pairs), scope.resource.draft
            if type(data.get("properties")) is dict:
                last = self._last_with_names.setdefault(names := tuple(data["properties"]), data)
                if last is not data:
                    # `==` is quick to fail, but takes `true` for 1 and ignores the order of keys.
                    if last == data and self._text(last) == self._text(data):
                        return id(last), scope
                    self._last_with_names[names] = data
        return id(data), scope

    def _text(self, data: object) -> str:
        text = repr(data)
        self.work.spend(len(text) // 64)
        return text

    def meaning(self, schema: Subschema) -> Term:
        """The subschema's keywords as a term over its children."""
        while schema.meaning is None:
            try:
                self.work.spend(8 + 2 * len(schema.keywords))
                meaning = self._read(Keywords(self, schema))
                schema.meaning = self.terms.both(meaning, UNKNOWN) if schema.is_partial else meaning
            except GrammarError as error:
                keyword = error.keyword or ""
                if not self.lenient or isinstance(error, LimitError) or keyword not in schema.keywords:
                    raise
                self.drop(schema.place.pointer(), keyword, error.message)
                for other in _DROPPED_WITH.get(keyword, set()) & schema.keywords:
                    self.drop(schema.place.pointer(), other, f"it depends on `{keyword}`")
                schema.keywords -= {keyword, *_DROPPED_WITH.get(keyword, ())}
                schema.is_partial = True
        return schema.meaning

    def drop(self, pointer: str, keyword: str, reason: str) -> None:
        self.unenforced[Unenforced(pointer, keyword, reason)] = None

    def warn(self, subject: str, text: str) -> None:
        """Keep the first warning on each subject, up to a few in all."""
        if not self.has_enough_warnings():
            self._doubts.setdefault(subject, text)

    def has_enough_warnings(self) -> bool:
        return len(self._doubts) >= _MAX_WARNINGS

    def warnings(self) -> tuple[str, ...]:
        return tuple(map(printable, self._doubts.values())) if self._doubts else ()

    def target(self, keywords: Keywords, keyword: str) -> Term:
        """The term that a reference points to."""
        reference, scope = keywords.text(keyword), keywords.schema.scope
        term = self._targets.get((reference, scope)) if keyword == "$ref" else None
        if term is None:
            self.work.spend(16 + len(reference) // 4)
            try:
                if keyword == "$ref":
                    data, place, resource = self._resolver.resolve(reference, scope.resource)
                else:
                    data, place, resource = self._resolver.resolve_dynamic(reference, *scope)
            except Unresolved as error:
                raise keywords.error(keyword, str(error)) from None
            if not isinstance(data, (dict, bool)):
                raise keywords.error(
                    keyword, f"{describe(reference)} points to {describe(data)}, not a schema"
                )
            term = self.term(data, place, (), self._enter(scope, resource))
            if keyword == "$ref":
                self._targets[reference, scope] = term
        return term

    def conditions(self, keywords: Keywords) -> Iterator[tuple[Origin, Term, Term, Term]]:
        """Each condition, with what must hold if it does and if it does not."""
        place = keywords.schema.place
        if "if" in keywords.present:
            yield Origin(place, "if"), keywords.child("if"), keywords.child("then"), keywords.child("else")
        for keyword in ("dependencies", "dependentSchemas"):
            for name, value in keywords.mapping(keyword).items():
                if keyword == "dependentSchemas" or type(value) is not list:
                    has_key = Leaf((Object({name: TRUE}, (name,)),))
                    has_key.negation = Leaf(only(Object({name: FALSE})))
                    yield Origin(place, keyword), has_key, keywords.child(keyword, name), TRUE

    def _follow(self, reference: Subschema) -> Term:
        """Skip a reference with no siblings, so that its uses share the target's term. Chains wait."""
        self._following = True
        try:
            return self.target(Keywords(self, reference), "$ref")
        except GrammarError:
            return reference  # Reading it raises again, if it is ever reached.
        finally:
            self._following = False

    def _read(self, keywords: Keywords) -> Term:
        present = keywords.present
        form = keywords.own_form()
        own: Term = TRUE if form == EVERYTHING else Leaf(form)
        if "enum" in present:
            own = self._among(own, keywords.constants("enum"))
        if "const" in present:
            own = self._among(own, keywords.constants("const"))
        if present.isdisjoint(APPLICATORS):
            return own
        return self.terms.all_of([own, *self._applicators(keywords)])

    def _among(self, term: Term, listed: Term) -> Term:
        is_implied = term is not TRUE and term.form == (ANY_STRING,) and _lists_strings(listed)
        return listed if is_implied else self.terms.both(term, listed)

    def _applicators(self, keywords: Keywords) -> Iterator[Term]:
        terms, present, place = self.terms, keywords.present, keywords.schema.place
        yield from (self.target(keywords, keyword) for keyword in REFERENCES if keyword in present)
        yield from keywords.children("allOf")
        if "anyOf" in present:
            yield terms.some_of(keywords.children("anyOf"), Origin(place, "anyOf"))
        if "oneOf" in present:
            branches = keywords.children("oneOf")
            yield branches[0] if len(branches) == 1 else One(tuple(branches), Origin(place, "oneOf"))
        if "not" in present:
            yield terms.negate(keywords.child("not"))
        for origin, condition, then, otherwise in self.conditions(keywords):
            if origin.keyword != "if" and _tests_one_tag(then):
                # Splitting by the tag keeps many such dependencies to one case for each of its values.
                yield terms.some_of([then, terms.both(terms.negate(then), terms.negate(condition))], origin)
            elif then is not TRUE or otherwise is not TRUE:
                cases = [terms.both(condition, then), terms.both(terms.negate(condition), otherwise)]
                yield terms.some_of(cases, origin)
        for keyword in ("unevaluatedProperties", "unevaluatedItems"):
            if keyword in present:
                yield unevaluated.meaning(keywords, keyword)

    def _boolean(self, data: Any, place: Place) -> Term:
        if type(data) is bool:
            return TRUE if data else FALSE
        pointer = place.pointer()
        message = f"a schema is an object or a boolean, not {describe(data)}"
        keyword = str((place.steps if len(place.steps) > 1 else pointer.split("/")[-1:])[0])
        if not self.lenient:
            raise GrammarError(message, pointer=pointer, keyword=keyword)
        self.drop(pointer, keyword, message)
        return UNKNOWN

    def _enter(self, scope: ReferenceScope, resource: Resource) -> ReferenceScope:
        if resource is scope.resource:
            return scope
        entered = scope.entered
        if not resource.draft.reference_hides_siblings:
            self._resolver.index()
            if resource.dynamic_anchors.difference(*(outer.dynamic_anchors for outer in entered)):
                entered += (resource,)
        return ReferenceScope(resource, entered)

    def _doubt_keys(self, data: dict[str, Any], draft: Draft, place: Place) -> None:
        for key in data:
            if self.has_enough_warnings() or len(self._harmless) >= _MAX_HARMLESS:
                return
            if key in draft.known or key in self._doubts or key in self._harmless:
                continue
            if key in ASSERTIONS:
                advice = (
                    f"is not in {draft.name}, so it has no effect; change `$schema` to a draft that has it"
                )
            elif (meant := likely_meant(key)) and meant not in data:
                advice = f"is not a keyword, so it has no effect; did you mean `{meant}`?"
            else:
                self._harmless.update(() if meant else (key,))
                continue
            self._doubt(key, place, advice)

    def _doubt(self, key: str, place: Place, advice: str) -> None:
        self.warn(key, f"at #{place.pointer()}: `{key}` {advice}")


def _tests_one_tag(term: Term) -> bool:
    if not isinstance(term, Subschema) or term.keywords != {"properties"}:
        return False
    members = term.data["properties"]
    member = next(iter(members.values())) if isinstance(members, dict) and len(members) == 1 else None
    return isinstance(member, dict) and ("const" in member or "enum" in member)


def _lists_strings(term: Term) -> bool:
    return term.form is not None and len(term.form) == 1 and term.form[0].kind == "string"
