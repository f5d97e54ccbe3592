"""What the rest of Maskwright may ask about a kind of constraint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypedDict

from maskwright.errors import GrammarError, place_in
from maskwright.frontends.observer import Observer, SchemaUse
from maskwright.frontends.options import Option, declared_in, defaults_in
from maskwright.ir.nodes import Node, Rule
from maskwright.limits import Limits, Work

Given = Mapping[str, Any]
"""The options that a caller set to something other than their defaults."""


class NoOptions(TypedDict):
    pass


class Labeller(Protocol):
    """Marks parts of a grammar, so that an explanation can say which of them the output is in."""

    def schema(self, node: Node, use: SchemaUse) -> Node:
        """`node`, marked as the text of a schema."""

    def rules(self, node: Node, text: str, rules: Sequence[Rule]) -> Node:
        """`node`, which already has a `Label` around each of `rules`, whose tag is the rule's index."""


class Kind(ABC):
    """The one owner of a kind: its options, and how it is read, named and built."""

    name: ClassVar[str]
    """As in `Grammar.from_<name>`. Saved grammars hold it, so it never changes."""
    declaration: ClassVar[type] = NoOptions
    has_parts: ClassVar[bool] = False
    """The source is a tuple of other grammars. `canonical` gets their fingerprints, `build` their nodes."""
    has_limits: ClassVar[bool] = True
    """The caller can give it `Limits`, which then count towards those of a composed grammar."""
    is_only_labels: ClassVar[bool] = False
    """Its `labels` are all of its valid outputs."""
    answers_with_its_part: ClassVar[bool] = False
    """Its first part is the answer, so that part's instruction is its own."""
    warnings_quote_source: ClassVar[bool] = False
    """Its warnings quote the source, so two sources with one canonical form cannot share them."""

    @property
    def options(self) -> Mapping[str, Option]:
        return declared_in(self.declaration)

    def with_defaults(self, given: Given) -> dict[str, Any]:
        return {**defaults_in(self.declaration), **given}

    def parser_options(self, given: Given) -> dict[str, Any]:
        """The options without `for_writing`. Its defaults are already in `given`, and no parser reads it."""
        return {name: value for name, value in self.with_defaults(given).items() if name != "for_writing"}

    @abstractmethod
    def read(self, source: Any, limits: Limits) -> Any:
        """A checked copy of the caller's source as plain data, so that later changes have no effect."""

    def canonical(self, source: Any, given: Given) -> Any:
        """What was read, less all that cannot matter. Sources that agree in this share one compile."""
        return source

    @abstractmethod
    def build(self, source: Any, given: Given, work: Work, observer: Observer) -> Node:
        """The grammar of what was read. `observer` is told of what was dropped or looks like a mistake."""

    def build_labelled(self, source: Any, given: Given, work: Work, labeller: Labeller) -> Node | None:
        """The same language with its parts marked, or `None` if it has no parts worth naming."""
        return None

    def whole_schema(self, source: Any, given: Given) -> SchemaUse | None:
        """The schema, if the output is one JSON document and nothing else."""
        return None

    def instruction(self, source: Any, given: Given, work: Work) -> str:
        """What to tell a model about its answer, or `""`."""
        return ""

    def labels(self, source: Any) -> Iterable[str]:
        """The fixed texts among which a model must choose."""
        return ()

    def why_empty(self, source: Any, given: Given, work: Work) -> GrammarError:
        """The error for a source that was built, and turned out to have no valid output."""
        place = place_in(source, 0) if isinstance(source, str) else {}
        return GrammarError(
            "no text satisfies this constraint; look for parts that contradict each other", **place
        )


class TextKind(Kind):
    """A kind whose source is one string."""

    def read(self, source: Any, limits: Limits) -> str:
        return read_text(source, self.name)


def read_text(source: Any, kind: str) -> str:
    if not isinstance(source, str):
        raise TypeError(f"the source of a {kind} constraint must be a str, not {type(source).__name__}")
    return str.__str__(source)
