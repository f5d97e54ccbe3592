"""Finds a reference's target in the schema, the caller's documents or a metaschema. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.keywords import (
    DEFAULT_DRAFT,
    HOLDS_NAMED_SCHEMAS,
    HOLDS_SCHEMAS,
    Draft,
    draft_named,
)
from maskwright.frontends.json_schema.source import describe, load, pointer_of
from maskwright.limits import Work

_RECURSIVE_ANCHOR = ""


@dataclass(slots=True, eq=False)
class Place:
    """A spot in a document, as steps from an earlier one. Its pointer is written out only for a message."""

    parent: Place | None
    steps: tuple[str | int, ...]

    def pointer(self) -> str:
        parts = []
        place: Place | None = self
        while place is not None:
            parts.append(pointer_of(place.steps))
            place = place.parent
        return "".join(reversed(parts))


ROOT = Place(None, ())


class Resource:
    """A schema with a base URI of its own: a document, or a subschema with an `$id`."""

    __slots__ = ("anchors", "data", "draft", "dynamic_anchors", "place", "uri")

    def __init__(self, data: Any, place: Place, draft: Draft, uri: str) -> None:
        self.data = data
        self.place = place
        self.draft = draft
        self.uri = uri
        self.anchors: dict[str, Target] = {}
        self.dynamic_anchors: set[str] = set()


class Target(NamedTuple):
    data: Any
    place: Place
    resource: Resource


class Unresolved(Exception):
    """A reference leads nowhere. The reader adds the place."""


def pointer_steps(fragment: str) -> list[str]:
    if "%" not in fragment and "~" not in fragment:
        return fragment.split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(fragment).split("/")[1:]]


class Resolver:
    def __init__(self, data: Any, documents: Mapping[str, object], work: Work) -> None:
        self._work = work
        self._documents = (
            {uri.removesuffix("#"): each for uri, each in documents.items()} if documents else {}
        )
        self._resources: dict[int, Resource] = {}
        self._by_uri: dict[str, Resource] = {}
        self._unindexed: list[Resource] = []
        self.root = self._open(data, "", DEFAULT_DRAFT)

    def resource_of(self, data: dict[str, Any], place: Place, outer: Resource) -> Resource:
        """The resource that the subschema `data` starts, or else `outer`."""
        identifier = data.get(outer.draft.id_keyword)
        if type(identifier) is not str or identifier[:1] in ("#", ""):
            return outer
        resource = self._resources.get(id(data))
        if resource is None:
            if outer.draft.reference_hides_siblings and "$ref" in data:
                return outer
            uri = self._join(outer.uri, identifier).partition("#")[0]
            resource = Resource(data, place, _draft_of(data, place, outer.draft), uri)
            self._resources[id(data)] = resource
        return resource

    def resolve(self, reference: str, base: Resource) -> Target:
        address, _, fragment = reference.partition("#")
        resource = self._find(self._join(base.uri, address), base) if address else base
        if not fragment or fragment.startswith(("/", "%2F", "%2f")):
            target = self._follow(fragment, resource)
        else:
            self.index()
            target = resource.anchors.get(unquote(fragment))
        if target is None:
            raise Unresolved(f"{describe(reference)} points to nothing; define it, or correct the reference")
        return target

    def resolve_dynamic(self, reference: str, base: Resource, entered: tuple[Resource, ...]) -> Target:
        """Resolve `$dynamicRef` or `$recursiveRef`: the outermost resource with that dynamic anchor wins."""
        target = self.resolve(reference, base)
        self.index()
        name = unquote(reference.partition("#")[2])
        if name in target.resource.dynamic_anchors:
            for resource in (self.root, *entered):
                if name in resource.dynamic_anchors:
                    return resource.anchors[name]
        return target

    def index(self) -> None:
        """Find every `$id` and anchor in the open documents. Most schemas never need this."""
        while self._unindexed:
            document = self._unindexed.pop()
            pending = [Target(document.data, document.place, document)]
            while pending:
                data, place, resource = pending.pop()
                if isinstance(data, dict):
                    self._work.spend(4 + len(data))
                    resource = self.resource_of(data, place, resource)
                    self._by_uri.setdefault(resource.uri, resource)
                    _note_anchors(Target(data, place, resource))
                    pending += [
                        Target(child, Place(place, steps), resource) for steps, child in _children(data)
                    ]

    def _open(self, data: Any, uri: str, draft: Draft) -> Resource:
        resource = Resource(data, ROOT, draft, uri)
        self._by_uri[uri] = self._resources[id(data)] = resource
        if isinstance(data, dict):
            resource.draft = _draft_of(data, ROOT, draft)
            identifier = data.get(resource.draft.id_keyword)
            if type(identifier) is str:
                resource.uri = self._join(uri, identifier).partition("#")[0] or uri
        self._unindexed.append(resource)
        return resource

    def _find(self, uri: str, base: Resource) -> Resource:
        if uri == base.uri:
            return base
        self.index()
        # A document may be known by an `$id` inside it, so the others are opened until one has this URI.
        while uri not in self._by_uri and self._documents:
            name = uri if uri in self._documents else next(iter(self._documents))
            try:
                self._open(load(self._documents.pop(name), self._work.limits), name, self.root.draft)
            except GrammarError as error:
                error.message = f"in the document {describe(name)}: {error.message}"
                raise
            self.index()
        if uri not in self._by_uri and (standard := _metaschema(uri)) is not None:
            self._open(load(standard, self._work.limits), uri, DEFAULT_DRAFT)
        if uri not in self._by_uri:
            advice = "nothing is fetched, so pass it in `documents` or copy it into `$defs`"
            raise Unresolved(f"the document {describe(uri)} is unknown; {advice}")
        return self._by_uri[uri]

    def _follow(self, fragment: str, resource: Resource) -> Target | None:
        data, start, steps = resource.data, resource.place, tuple(pointer_steps(fragment))
        for count, step in enumerate(steps, 1):
            if type(data) is dict and step in data:
                data = data[step]
            elif type(data) is list and _is_index(step) and int(step) < len(data):
                data = data[int(step)]
            else:
                return None
            if type(data) is dict and resource.draft.id_keyword in data:
                resource = self.resource_of(data, Place(start, steps[:count]), resource)
        return Target(data, Place(start, steps), resource)

    def _join(self, base: str, reference: str) -> str:
        if not base or reference.startswith(("http://", "https://")):
            return reference
        self._work.spend(20 + (len(base) + len(reference)) // 8)
        try:
            scheme = urlsplit(base).scheme
            if not scheme or urlsplit(reference).scheme:
                return urljoin(base, reference)
            # urljoin resolves only under the schemes that it knows.
            return scheme + urljoin("http" + base[len(scheme) :], reference).removeprefix("http")
        except ValueError:
            return reference


def _metaschema(uri: str) -> Any:
    """One of the documents that define JSON Schema itself, which every validator has built in."""
    scheme, _, path = uri.partition("://json-schema.org/")
    if scheme not in ("http", "https"):
        return None
    from jsonschema_specifications import REGISTRY  # Few schemas need it, and it is slow to import.

    path = "draft/2020-12/schema" if path == "schema" else path
    names = [name for name in REGISTRY if name.endswith(f"://json-schema.org/{path}")]
    return REGISTRY.contents(names[0]) if names else None


def _is_index(step: str) -> bool:
    return step.isascii() and step.isdigit() and len(step) < 10 and (step == "0" or step[0] != "0")


def _draft_of(data: dict[str, Any], place: Place, inherited: Draft) -> Draft:
    uri = data.get("$schema")
    draft = draft_named(uri) if type(uri) is str else inherited
    if draft is None:
        message = f"{describe(uri)} is not supported; use draft 4, 6, 7, 2019-09 or 2020-12"
        raise GrammarError(message, pointer=place.pointer(), keyword="$schema")
    return draft


def _note_anchors(target: Target) -> None:
    data, _, resource = target
    if resource.draft.reference_hides_siblings:
        identifier = data.get(resource.draft.id_keyword)
        if type(identifier) is str and "#" in identifier:
            resource.anchors.setdefault(identifier.partition("#")[2], target)
        return
    if type(data.get("$anchor")) is str:
        resource.anchors.setdefault(data["$anchor"], target)
    name = data.get("$dynamicAnchor")
    if data.get("$recursiveAnchor") is True and data is resource.data:
        name = _RECURSIVE_ANCHOR
    if type(name) is str:
        resource.anchors[name] = target
        resource.dynamic_anchors.add(name)


def _children(data: dict[str, Any]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """In sorted order, so that formatting cannot decide which of two equal anchors wins."""
    for keyword, value in sorted(data.items()):
        if keyword in HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            yield from (((keyword, name), child) for name, child in sorted(value.items()))
        elif keyword in HOLDS_SCHEMAS and isinstance(value, list):
            yield from (((keyword, index), child) for index, child in enumerate(value))
        elif keyword in HOLDS_SCHEMAS:
            yield (keyword,), value
