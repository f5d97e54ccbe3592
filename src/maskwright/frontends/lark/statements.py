"""Reads a Lark file's definitions and directives."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from maskwright.frontends.builder import Builder
from maskwright.frontends.graph import run
from maskwright.frontends.lark.common import LIBRARIES
from maskwright.frontends.lark.expressions import PARAMETRIC, ExpressionReader, ReadGrammar
from maskwright.frontends.lark.lexer import OPTION_DIRECTIVES, LarkLexeme, lexemes
from maskwright.frontends.lark.syntax import DEDENT, INDENT, Definition, File, TerminalPattern
from maskwright.frontends.regex.parser import Parser
from maskwright.frontends.rules import undefined
from maskwright.frontends.source import Source, quote, suggestion
from maskwright.ir.nodes import ANY_CHAR, EMPTY_TEXT, NOTHING, Alt, Meet, Seq

_DIRECTIVES = ("%ignore", "%import", "%override", "%extend", "%declare", *OPTION_DIRECTIVES)
_MOST_PRIORITY_DIGITS = 18
_OPTION = re.compile(r'"([^"]*)"(\s*:\s*false)?')
# One changes only how llguidance runs. Without the other, output is narrower: it is always valid UTF-8.
_HARMLESS_OPTIONS = ("no_forcing", "allow_invalid_utf8")
_ATTRIBUTE_ADVICE = {"temperature": "a grammar cannot set the temperature; set it in the request"}


def read(
    source: Source,
    builder: Builder,
    nested: ReadGrammar,
    braces: LarkLexeme | None = None,
    *,
    longest_match: bool | None = None,
    schema_options: Mapping[str, Any] | None = None,
) -> File:
    """The whole file, or the nested grammar in `braces`. Ordered patterns get their own builder."""
    found = lexemes(source, braces)
    written = set(map(attrgetter("text"), found))
    if longest_match or "%declare" in written or (longest_match is None and "%ignore" in written):
        builder = Builder(source.work, ordered=True)
    return _StatementReader(source, builder, nested, found, schema_options or {}).read()


class _StatementReader(ExpressionReader):
    def __init__(
        self,
        source: Source,
        builder: Builder,
        nested: ReadGrammar,
        found: Sequence[LarkLexeme],
        schema_options: Mapping[str, Any],
    ) -> None:
        super().__init__(source, builder, nested, found, schema_options)
        self.file = File(builder, mentions=self.mentions)
        self.imported: dict[str, str] = {}
        self.changes: list[tuple[str, Definition]] = []

    def read(self) -> File:
        while self.peek().kind != "end":
            if directive := self.take("directive"):
                self._directive(directive)
            else:
                self._define(self._definition())
            self.expect("newline", "the end of the line")
        # Last, since the import that they change may stand further down.
        for directive_name, change in self.changes:
            definitions = self.file.definitions
            if change.name not in definitions:
                raise undefined(
                    change.name, change.offset, definitions, self.source, f"drop `{directive_name}`"
                )
            if directive_name == "%override":
                definitions[change.name] = change
            elif change.has_attribute:
                message = "`%extend` cannot add an attribute; put it on the definition, or use `%override`"
                raise self.source.error(message, change.offset)
            else:
                definitions[change.name].body = Alt((definitions[change.name].body, change.body))
        for definition in self.file.definitions.values():
            if definition.suffix is not None:
                definition.body = Seq((definition.body, definition.suffix))
            if definition.max_chars is not None:
                length = self.builder.repeat(ANY_CHAR, 0, definition.max_chars)
                definition.body = Meet((definition.body, TerminalPattern(length, definition.offset)))
        return self.file

    def _directive(self, directive: LarkLexeme) -> None:
        name = directive.text
        if name == "%ignore":
            self.file.ignored.append(Definition(name, directive.offset, run(self.alternatives())))
        elif name == "%import":
            self._import()
        elif name in ("%override", "%extend"):
            self.changes.append((name, self._definition()))
        elif name in OPTION_DIRECTIVES:
            options = self.expect("object", "options in braces")
            for option in _OPTION.finditer(options.text):
                if option[1] == "allow_initial_skip":
                    # As in both engines, one directive that allows it is enough.
                    self.file.allow_initial_skip = self.file.allow_initial_skip or not option[2]
                elif option[1] not in _HARMLESS_OPTIONS:
                    message = f"the option {quote(option[1])} is not supported; remove it"
                    raise self.source.error(message, options.offset + option.start())
        elif name == "%declare":
            self._declare(self.expect("name", "a terminal's name"))
            while another := self.take("name"):
                self._declare(another)
        else:
            advice = suggestion(name, _DIRECTIVES) or "remove it"
            raise self.source.error(f"{quote(name)} cannot begin a line; {advice}", directive.offset)

    def _declare(self, name: LarkLexeme) -> None:
        definition = Definition(name.text, name.offset, NOTHING)
        role = next((role for role in (INDENT, DEDENT) if role in name.text), None)
        if role is None or role in self.file.declared.values() or not definition.is_terminal:
            message = (
                "a declared terminal has no text to generate, unless it is `_INDENT` or `_DEDENT`; define it"
            )
            raise self.source.error(message, name.offset)
        self._define(definition)
        self.file.declared[name.text] = role

    def _define(self, definition: Definition) -> None:
        if self.file.definitions.setdefault(definition.name, definition) is not definition:
            message = f"{quote(definition.name)} is defined twice; join the two with `|`, or use `%override`"
            raise self.source.error(message, definition.offset)

    def _definition(self) -> Definition:
        self.source.work.spend(8)
        while self.peek().kind in ("?", "!"):
            self.index += 1
        name = self.expect("name", 'a definition, as in `start: "yes" | "no"`')
        definition = Definition(name.text, name.offset, NOTHING)
        if self.peek().kind != ":":
            self._qualifiers(definition)
        colon = self.expect(":", "`:`")
        if self.take(":"):
            message = "`::` is not supported: a Lark rule is written `name: ...`, and `::=` belongs to GBNF"
            raise self.source.error(message if self.peek().kind == "=" else PARAMETRIC, colon.offset)
        first_mention = len(self.mentions)
        definition.body = run(self.alternatives())
        if definition.parameters:
            parameters, mentions = set(definition.parameters), self.mentions[first_mention:]
            self.mentions[first_mention:] = [each for each in mentions if each.name not in parameters]
        return definition

    def _qualifiers(self, definition: Definition) -> None:
        """Read what stands between a name and its colon: parameters, attributes and a priority."""
        if not definition.is_terminal and self.take("{"):
            definition.parameters = [parameter.text for parameter in self._names("}")]
        if self.take("["):
            self._attributes(definition)
        if self.take("."):
            self.take("+")
            definition.priority = int(self.expect("number", "a priority").text[:_MOST_PRIORITY_DIGITS])

    def _names(self, closer: str) -> list[LarkLexeme]:
        names = [self.expect("name", "a name")]
        while self.take(","):
            names.append(self.expect("name", "a name"))
        self.expect(closer, f"`,` or `{closer}`")
        return names

    def _attributes(self, definition: Definition) -> None:
        """Read `[lazy, ...]` into `definition`."""
        while True:
            _, name, offset = self.expect("name", "an attribute")
            field = "suffix" if name == "stop" else name
            if field in ("suffix", "max_tokens", "max_chars") and getattr(definition, field) is not None:
                raise self.source.error(f"{quote(name)} would replace an earlier attribute; keep one", offset)
            if name == "lazy":
                definition.lazy = True
            elif name in ("suffix", "stop"):
                self.expect("=", "`=`")
                suffix = definition.suffix = run(self.atom(1))
                if type(suffix) is not TerminalPattern or suffix.node is not EMPTY_TEXT:
                    definition.lazy = True
                    if name == "stop":
                        self.file.stops.append(Definition(name, offset, suffix))
            elif name in ("max_tokens", "max_chars"):
                self.expect("=", "`=`")
                setattr(definition, name, self.source.counts(self.digits(), None, offset)[0])
            elif name in ("capture", "stop_capture"):
                if self.take("="):
                    self.expect("string", "a name in quotes")
            else:
                advice = _ATTRIBUTE_ADVICE.get(
                    name, "use `lazy`, `suffix`, `max_chars`, `max_tokens` or `capture`"
                )
                raise self.source.error(f"the attribute {quote(name)} is not supported; {advice}", offset)
            if not self.take(","):
                self.expect("]", "`,` or `]`")
                return

    def _import(self) -> None:
        library = self.peek()
        if library.text not in LIBRARIES:
            message = "only `common` and `unicode` can be imported from; paste other definitions in"
            raise self.source.error(message, library.offset)
        self.index += 1
        if self.take("("):
            for name in self._names(")"):
                self._import_terminal(library.text, name, name)
        else:
            self.expect(".", "`.` or `(`")
            name = self.expect("name", "a terminal's name")
            self._import_terminal(
                library.text, name, self.expect("name", "a name") if self.take("->") else name
            )

    def _import_terminal(self, library: str, name: LarkLexeme, alias: LarkLexeme) -> None:
        patterns = LIBRARIES[library]
        if name.text not in patterns:
            raise undefined(
                name.text, name.offset, patterns, self.source, f"`{library}` has no such terminal"
            )
        pattern = patterns[name.text]
        if self.imported.get(alias.text) != pattern:
            self.imported[alias.text] = pattern
            node = Parser(
                Source(pattern, self.source.work), self.builder, 0, len(pattern), keep_lazy=True
            ).parse()
            self._define(
                Definition(alias.text, alias.offset, TerminalPattern(node, alias.offset, len(pattern)))
            )
