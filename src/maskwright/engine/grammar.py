"""A compiled constraint."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import FrameType
from typing import Any

from typing_extensions import Unpack

from maskwright.cache.compilation import Compilation, HasCompilation
from maskwright.engine.reasoning import parts_after_reasoning
from maskwright.errors import GrammarWarning
from maskwright.frontends.json_schema import Unenforced
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.kinds.composed import ReasoningOptions
from maskwright.frontends.kinds.grammars import GbnfOptions, GrammarOptions, LarkOptions
from maskwright.frontends.kinds.quotations import SubstringOptions
from maskwright.frontends.kinds.schemas import ToolOptions
from maskwright.frontends.kinds.texts import RegexOptions
from maskwright.frontends.options import WritingOption, defaults_in
from maskwright.limits import DEFAULT_LIMITS, Limits

_warned: dict[Any, Any] = {}
_MAX_WARNED = 1000


class Grammar(HasCompilation):
    """A set of valid outputs, for any vocabulary. It never changes, and threads may share it.

    Make one with a `from_` method. Each raises `GrammarError` for a constraint that is malformed, cannot be
    enforced, is past its `limits` or has no valid output, and `TypeError` for an unknown option. Compiled
    constraints are cached, so asking again is cheap.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "make a Grammar with from_json_schema, from_regex, from_choice or another from_ method"
        )

    @classmethod
    def from_json_schema(
        cls, schema: Any, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[SchemaOptions]
    ) -> Grammar:
        """JSON documents that satisfy a schema: JSON text, a dict, a bool or a pydantic class.

        `docs/json-schema.md` describes the options.
        """
        return cls._compile("json_schema", schema, options, limits)

    @classmethod
    def from_regex(
        cls,
        pattern: str | re.Pattern[str],
        *,
        limits: Limits = DEFAULT_LIMITS,
        **options: Unpack[RegexOptions],
    ) -> Grammar:
        """Texts that match as a whole, or with `search=True` anywhere. `dialect` is `python` or `ecma`."""
        return cls._compile("regex", pattern, options, limits)

    @classmethod
    def from_choice(
        cls, choices: Iterable[str], *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[WritingOption]
    ) -> Grammar:
        """Exactly one of these texts."""
        return cls._compile("choice", choices, options, limits)

    @classmethod
    def from_substring(
        cls,
        text: str | Iterable[str],
        *,
        limits: Limits = DEFAULT_LIMITS,
        **options: Unpack[SubstringOptions],
    ) -> Grammar:
        """A quotation: consecutive words of a text, or consecutive items of a list of its chunks.

        `docs/quoting.md` describes the options.
        """
        return cls._compile("substring", text, options, limits)

    @classmethod
    def from_gbnf(
        cls, text: str, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[GbnfOptions]
    ) -> Grammar:
        """A grammar in llama.cpp's GBNF. The option `root` names the first rule."""
        return cls._compile("gbnf", text, options, limits)

    @classmethod
    def from_lark(
        cls, text: str, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[LarkOptions]
    ) -> Grammar:
        """A grammar in Lark's syntax. The option `start` names the first rule."""
        return cls._compile("lark", text, options, limits)

    @classmethod
    def from_grammar(
        cls, text: str, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[GrammarOptions]
    ) -> Grammar:
        """A grammar in GBNF or in Lark's syntax, whichever it is."""
        return cls._compile("grammar", text, options, limits)

    @classmethod
    def from_structural_tag(
        cls, tag: Any, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[SchemaOptions]
    ) -> Grammar:
        """A structural tag, as a dict or JSON text. It takes the options of `from_json_schema`."""
        return cls._compile("structural_tag", tag, options, limits)

    @classmethod
    def from_tools(
        cls, tools: Any, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[ToolOptions]
    ) -> Grammar:
        """Calls of the tools in an OpenAI `tools` list.

        The options are `tool_choice`, `style`, `parallel`, `max_calls` and `not_in_text`, and those of
        `from_json_schema`.
        """
        return cls._compile("tools", tools, options, limits)

    @classmethod
    def text_until(cls, marker: str, *, limits: Limits = DEFAULT_LIMITS) -> Grammar:
        """Free text, up to and including the first `marker`."""
        return cls._compile("text_until", marker, {}, limits)

    @classmethod
    def token(cls, name_or_id: str | int) -> Grammar:
        """One whole token, such as `<|im_start|>`. Its name is looked up when a matcher is made."""
        return cls._compile("token", name_or_id, {}, DEFAULT_LIMITS)

    @classmethod
    def sequence(cls, *parts: Grammar | str) -> Grammar:
        """Each part in turn. A `str` stands for itself."""
        return cls._compose("sequence", parts)

    @classmethod
    def any_of(cls, *parts: Grammar | str) -> Grammar:
        """Any one of the parts. A `str` stands for itself."""
        return cls._compose("any_of", parts)

    def repeat(self, low: int = 0, high: int | None = None) -> Grammar:
        """This grammar from `low` to `high` times; `None` is no limit."""
        return self._compose("repeat", (self,), low=low, high=high)

    def after_reasoning(self, **options: Unpack[ReasoningOptions]) -> Grammar:
        """Free reasoning between two markers, of at most `max_tokens` tokens, and then this grammar.

        `start_in_prompt` says whether the prompt already ends with `start`; `None` allows both. A call of
        one of this grammar's tools may end the reasoning too.
        """
        start = options.get("start", defaults_in(ReasoningOptions)["start"])
        parts = parts_after_reasoning(self._compilation, start, options.get("optional"))
        return self._compose("after_reasoning", tuple(map(self._around, parts)), **options)

    def __add__(self, other: Grammar | str) -> Grammar:
        return self.sequence(self, other) if isinstance(other, (Grammar, str)) else NotImplemented

    def __radd__(self, other: str) -> Grammar:
        return self.sequence(other, self) if isinstance(other, str) else NotImplemented

    def __or__(self, other: Grammar | str) -> Grammar:
        return self.any_of(self, other) if isinstance(other, (Grammar, str)) else NotImplemented

    def __ror__(self, other: str) -> Grammar:
        return self.any_of(other, self) if isinstance(other, str) else NotImplemented

    def matches(self, text: str | bytes) -> bool:
        """Whether `text` is a whole valid output. No text matches a token reference."""
        if isinstance(text, str):
            text = text.encode("utf-8", "surrogatepass")
        elif not isinstance(text, (bytes, bytearray, memoryview)):
            raise TypeError(f"expected str or bytes, not {type(text).__name__}")
        return self._compilation.program.matches(bytes(text))

    def sample(self, count: int = 5, *, seed: int | None = None) -> list[str]:
        """`count` different texts that match, written to be read; fewer only if no more are found."""
        from maskwright.explain.samples import sample

        return sample(self._compilation, count, seed)

    @property
    def fingerprint(self) -> str:
        """A hash of the constraint and its options, in which formatting and annotations have no part."""
        return self._compilation.fingerprint

    @property
    def unenforced(self) -> tuple[Unenforced, ...]:
        """What `lenient=True` dropped, each with its `pointer`, `keyword` and `reason`."""
        return self._compilation.product.unenforced

    def to_bytes(self) -> bytes:
        """A versioned, checksummed form that later releases can read too. It includes the source."""
        return self._compilation.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes, *, limits: Limits = DEFAULT_LIMITS) -> Grammar:
        """Load what `to_bytes` saved, or raise `GrammarError`. No code in `data` is run."""
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"expected bytes, not {type(data).__name__}")
        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a Limits, not {type(limits).__name__}")
        return cls._around(Compilation.from_bytes(bytes(data), limits))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        """This and the next make a grammar a field's type, alone or as in `Annotated[str, grammar]`."""
        from maskwright.engine import as_field  # pydantic is slow to import.

        inner = None if source is self else handler(source)
        return as_field.checked(inner, self._compilation.recipe, self.matches)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        from maskwright.engine import as_field

        return as_field.described(handler(schema), self._compilation.recipe)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Grammar.from_bytes, limits=self._compilation.limits), (self.to_bytes(),)

    def __copy__(self) -> Grammar:
        return self

    def __deepcopy__(self, memo: object) -> Grammar:
        return self

    def __repr__(self) -> str:
        return f"<Grammar {self._compilation.recipe.kind} {self.fingerprint[:12]}>"

    @classmethod
    def _around(cls, compilation: Compilation) -> Grammar:
        grammar = cls.__new__(cls)
        grammar._compilation = compilation
        return grammar

    @classmethod
    def _compile(cls, kind: str, source: Any, options: Mapping[str, Any], limits: Limits) -> Grammar:
        compilation = Compilation(kind, source, options, limits)
        for message in compilation.product.warnings:
            _warn(message, sys._getframe(1))
        return cls._around(compilation)

    @classmethod
    def _compose(cls, kind: str, parts: tuple[Grammar | str, ...], **options: Any) -> Grammar:
        limits = _limits_of([part._compilation for part in parts if isinstance(part, Grammar)])
        grammars = []
        for part in parts:
            if not isinstance(part, (Grammar, str)):
                raise TypeError(f"a part of a grammar is a Grammar or a str, not {type(part).__name__}")
            grammars.append(cls.from_choice([part], limits=limits) if isinstance(part, str) else part)
        return cls._compile(kind, tuple(grammar._compilation for grammar in grammars), options, limits)


def grammar_of(compilation: Compilation) -> Grammar:
    """The inverse of `compilation_of`. It compiles, so that an error shows here."""
    compilation.load()
    return Grammar._around(compilation)


def _warn(message: str, method: FrameType) -> None:
    """Like `warnings.warn`, but without remembering each text, which would leak under a flood of schemas."""
    if len(_warned) > _MAX_WARNED:
        _warned.clear()
    caller = method.f_back or method
    module = caller.f_globals.get("__name__", "")
    warnings.warn_explicit(
        message, GrammarWarning, caller.f_code.co_filename, caller.f_lineno, module, _warned
    )


def _limits_of(parts: Sequence[Compilation]) -> Limits:
    """For each limit, the highest that a part has. Literals and tokens take no limits, so do not count."""
    found = {part.limits for part in parts if part.recipe.front_end.has_limits}
    if len(found) < 2:
        return found.pop() if found else DEFAULT_LIMITS
    return Limits(**{name: max(getattr(limits, name) for limits in found) for name in vars(DEFAULT_LIMITS)})
