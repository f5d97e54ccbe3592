"""The kinds with no recursion: regular expressions, choices, free text and single tokens."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import choice, compose, instructions, regex
from maskwright.frontends.kinds.kind import Given, Kind, TextKind
from maskwright.frontends.observer import Observer
from maskwright.frontends.options import About, WritingOption
from maskwright.ir.nodes import Node, Token
from maskwright.limits import Limits, Work


class RegexOptions(WritingOption, total=False):
    dialect: Annotated[Literal["python", "ecma"], About("python", "whose syntax the pattern is in")]
    search: Annotated[bool, About(False, "let the pattern match anywhere in the text")]


class Regex(TextKind):
    name = "regex"
    declaration = RegexOptions

    def read(self, source: Any, limits: Limits) -> str:
        return super().read(regex.source_of(source) if isinstance(source, re.Pattern) else source, limits)

    def build(self, source: str, given: Given, work: Work, observer: Observer) -> Node:
        return regex.parse(source, work, **self.parser_options(given))

    def instruction(self, source: str, given: Given, work: Work) -> str:
        return instructions.quoting("regular expression", source)


class Choice(Kind):
    name = "choice"
    declaration = WritingOption
    is_only_labels = True

    def read(self, source: Any, limits: Limits) -> tuple[str, ...]:
        if isinstance(source, (str, bytes, Mapping)) or not hasattr(source, "__iter__"):
            raise TypeError(f"choices must be a list of str, not {type(source).__name__}")
        texts = []
        size = 0
        for index, text in enumerate(source):
            if not isinstance(text, str):
                raise GrammarError(f"a choice must be a str, not {type(text).__name__}", pointer=f"/{index}")
            size += len(text) + 3  # As in a JSON list, so that endless empty choices end too.
            if size > limits.max_source_size:
                raise LimitError.past("max_source_size", limits.max_source_size)
            texts.append(str.__str__(text))
        return tuple(texts)

    def build(self, source: tuple[str, ...], given: Given, work: Work, observer: Observer) -> Node:
        return choice.parse(source, work)

    def instruction(self, source: tuple[str, ...], given: Given, work: Work) -> str:
        return instructions.for_choices(source)

    def labels(self, source: tuple[str, ...]) -> tuple[str, ...]:
        return source


class TextUntil(TextKind):
    name = "text_until"

    def build(self, source: str, given: Given, work: Work, observer: Observer) -> Node:
        return compose.text_until(source)


class WholeToken(Kind):
    name = "token"
    has_limits = False

    def read(self, source: Any, limits: Limits) -> str | int:
        if isinstance(source, str):
            return str.__str__(source)
        if isinstance(source, bool) or not hasattr(source, "__index__"):
            raise TypeError(f"a token is a name or an id, not {type(source).__name__}")
        if not 0 <= int(source) < 2**31:
            raise GrammarError(f"a token id must be from 0 to {2**31 - 1}")
        return int(source)

    def build(self, source: str | int, given: Given, work: Work, observer: Observer) -> Node:
        return Token(names=(source,)) if isinstance(source, str) else Token(ids=((source, source),))
