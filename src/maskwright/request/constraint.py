"""A constraint as a request gives it, before it is compiled."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from maskwright.cache.compilation import Compilation
from maskwright.compiler.fingerprint import digest, fingerprint
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError
from maskwright.frontends.kinds import kind_for
from maskwright.limits import DEFAULT_LIMITS, Limits
from maskwright.request.options import under_defaults


class RequestError(GrammarError):
    """A request's constraint fields have the wrong shape, or conflict. `field` is OpenAI's `param`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


@dataclasses.dataclass(frozen=True)
class Constraint:
    """One constraint of a request, not yet compiled."""

    kind: str
    """json_schema, regex, choice, grammar, structural_tag or tools; or malformed, with a `problem`."""
    source: Any
    """As the request gave it, but that tools always have the shape of a chat request."""
    field: str
    """Where it is in the body, such as `response_format.json_schema.schema`."""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Keyword arguments for `Grammar.from_<kind>`."""
    problem: str | None = None
    offers_tools: ClassVar[bool] = False

    @staticmethod
    def malformed(source: Any, field: str, problem: str) -> Constraint:
        """A field of the wrong shape. `problem` completes a sentence that starts with the field's name."""
        return Constraint("malformed", source, field, problem=problem)

    def fingerprint(self) -> str:
        """The same for constraints that differ only in formatting, annotations or the order of tools.

        One that cannot be read is named by its text. Raises `RequestError` only if that is nested too deeply.
        """
        if self.problem is None:
            with contextlib.suppress(GrammarError, TypeError):
                return fingerprint(self.kind, self.defining_source, self.options)
        try:
            return digest(self.kind, self.source, self.options)
        except RecursionError:
            raise RequestError(f"`{self.field}` is nested too deeply", self.field) from None

    @property
    def defining_source(self) -> Any:
        """The part of the source that decides which outputs are valid."""
        return self.source

    @property
    def is_json(self) -> bool:
        """The output is one JSON document and nothing else."""
        return self.kind == "json_schema"

    @property
    def is_binding(self) -> bool:
        """False if the model is free to write something else."""
        return True

    @property
    def binding_field(self) -> str:
        """The field to name when this constraint conflicts with another."""
        return self.field

    def with_options(self, options: Mapping[str, Any]) -> Constraint:
        """With those of the options that apply to it, wherever it has none of its own."""
        if self.problem is not None or not options:
            return self
        taken = kind_for(self.kind, self.source).options
        applicable = {name: value for name, value in options.items() if name in taken}
        return dataclasses.replace(self, options=under_defaults(self.options, applicable))

    def check(self) -> None:
        """Raise `RequestError` if the field has the wrong shape."""
        if self.problem is not None:
            raise RequestError(f"`{self.field}` {self.problem}", self.field)

    def read(self, limits: Limits) -> Compilation:
        """The constraint as its front end has read it, not yet compiled; or a `GrammarError`."""
        self.check()
        return Compilation(self.kind, self.source, self.options, limits)

    def compile(self, *, limits: Limits = DEFAULT_LIMITS) -> Grammar:
        """The grammar, or a `GrammarError`."""
        self.check()
        build = getattr(Grammar, f"from_{self.kind}")
        grammar: Grammar = build(self.source, limits=limits, **self.options)
        return grammar


def select_constraint(constraints: list[Constraint]) -> Constraint | None:
    """The one constraint that a server must apply, or `RequestError` if one is malformed or two conflict.

    Tools that the model is free not to call give way to a constraint on the whole output.
    """
    for constraint in constraints:
        constraint.check()
    binding = [each for each in constraints if each.is_binding] or constraints
    for other in binding[1:]:
        if other.fingerprint() != binding[0].fingerprint():
            names = f"`{binding[0].field}` and `{other.binding_field}`"
            raise RequestError(f"{names} both constrain the output; send only one of them", other.field)
    return binding[0] if binding else None
