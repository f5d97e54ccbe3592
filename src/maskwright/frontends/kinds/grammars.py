"""The kinds that are lists of rules: GBNF and Lark."""

from __future__ import annotations

from typing import Annotated, Any

from maskwright.errors import GrammarError
from maskwright.frontends import instructions
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.kinds.kind import Given, Labeller, TextKind
from maskwright.frontends.observer import Observer
from maskwright.frontends.options import About, WritingOption, writing_defaults_in
from maskwright.ir.nodes import Node
from maskwright.limits import Work


class GbnfOptions(WritingOption, total=False):
    root: Annotated[str, About("root", "the first rule of a GBNF grammar")]


class LarkOptions(WritingOption, total=False):
    start: Annotated[str, About("start", "the first rule of a Lark grammar")]
    longest_match: Annotated[
        bool | None,
        About(
            None,
            "whether a Lark terminal takes its longest match; unless told, it does where there is %ignore",
            first_default=False,
        ),
    ]


class GrammarOptions(GbnfOptions, LarkOptions, total=False):
    """For a grammar in either notation. Only those of the notation that it is in may be given."""


class Gbnf(TextKind):
    name = "gbnf"
    declaration = GbnfOptions
    warnings_quote_source = True

    def canonical(self, source: str, given: Given) -> list[str]:
        from maskwright.frontends import gbnf

        return gbnf.without_formatting(source)

    def build(self, source: str, given: Given, work: Work, observer: Observer) -> Node:
        from maskwright.frontends import gbnf

        return gbnf.parse(source, work, **self.parser_options(given))

    def instruction(self, source: str, given: Given, work: Work) -> str:
        return instructions.quoting("grammar", source)

    def build_labelled(self, source: str, given: Given, work: Work, labeller: Labeller) -> Node:
        from maskwright.frontends import gbnf

        node, rules = gbnf.trace(source, work, **self.parser_options(given))
        return labeller.rules(node, source, rules)


class Lark(TextKind):
    name = "lark"
    declaration = LarkOptions
    warnings_quote_source = True

    def canonical(self, source: str, given: Given) -> list[str]:
        from maskwright.frontends import lark

        return lark.without_formatting(source)

    def why_empty(self, source: str, given: Given, work: Work) -> GrammarError:
        from maskwright.frontends import lark

        return lark.why_empty(source, work, **self.parser_options(given)) or super().why_empty(
            source, given, work
        )

    def parser_options(self, given: Given) -> dict[str, Any]:
        """A grammar for writing hands the defaults for writing on to its `%json`."""
        options = super().parser_options(given)
        if given.get("for_writing"):
            options["schema_options"] = writing_defaults_in(SchemaOptions)
        return options

    def build(self, source: str, given: Given, work: Work, observer: Observer) -> Node:
        from maskwright.frontends import lark

        return lark.parse(source, work, **self.parser_options(given))

    def instruction(self, source: str, given: Given, work: Work) -> str:
        return instructions.quoting("grammar", source)

    def build_labelled(self, source: str, given: Given, work: Work, labeller: Labeller) -> Node:
        from maskwright.frontends import lark

        node, rules = lark.trace(source, work, **self.parser_options(given))
        return labeller.rules(node, source, rules)
