"""Compiles the schemas inside one tag or tool list, each of them once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import json_schema, quoting, regex, text_formats
from maskwright.frontends.json_schema import CompiledSchema, Unenforced
from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.json_grammar.layout import layout_for
from maskwright.frontends.json_schema.json_grammar.strings import Strings
from maskwright.frontends.json_schema.options import completed
from maskwright.frontends.json_schema.patterns import load_counted
from maskwright.frontends.json_schema.reader import Reader
from maskwright.frontends.json_schema.repairs import with_repairs
from maskwright.frontends.json_text import GAP
from maskwright.frontends.observer import Observer, SchemaUse
from maskwright.frontends.structural_tag.nested import NestedWriter
from maskwright.frontends.structural_tag.xml import XmlWriter
from maskwright.frontends.structural_tag.xml_styles import NESTED_STYLES, XML_STYLES
from maskwright.ir.combine import repeat
from maskwright.ir.nodes import ANY_TEXT, NOTHING, Chars, JsonObject, Member, Node
from maskwright.limits import Work

STYLES = ("json", *XML_STYLES, *NESTED_STYLES)
_MOST_WARNINGS = 5
# Gemma's parser would take a carriage return for a part of a value.
_BLANK = Chars(((0x09, 0x0A), (0x20, 0x20)))


class ArgumentCompiler:
    def __init__(self, work: Work, options: dict[str, Any], observer: Observer) -> None:
        self._options = {name: value for name, value in options.items() if value is not None}
        self._is_lenient = completed(self._options)["lenient"]
        self.work = work
        self._observer = observer
        self._compiled: dict[tuple[object, ...], CompiledSchema | GrammarError] = {}
        self.faults: set[GrammarError] = set()
        """The errors that `compile` has raised for one schema, which leave the others usable."""
        self._writers: dict[tuple[object, ...], XmlWriter | NestedWriter] = {}

    def compile(
        self,
        schema: Any,
        pointer: str,
        title: str | None,
        *,
        is_call: bool,
        style: str = "json",
        any_order: bool = False,
        max_gap: int | None = None,
        excludes: Sequence[str] = (),
    ) -> Node:
        """The texts of the schema at `pointer`. Errors and warnings name `title`."""
        observer, text = self._observer, repr(schema)
        # No model follows the order in which a tool lists its arguments, unless the tool asks for that.
        any_order |= is_call and "property_order" not in self._options and "'propertyOrdering'" not in text
        options = self._options_with(style, any_order, max_gap, excludes) | {"is_call": is_call}
        use = SchemaUse(schema, options, pointer, title)
        setting = (style, is_call, any_order, max_gap, *excludes)
        # Builders repeat a tool's schema for each form of its call, up to a dozen times.
        key = (text, pointer if observer.label else None, *setting)
        compiled = self._compiled.get(key)
        if compiled is None:
            try:
                compiled = self._compiled[key] = self._compile(use, style, max_gap, setting)
            except LimitError as error:
                raise relocate(error, pointer, title) from None
            except GrammarError as error:
                compiled = self._compiled[key] = relocate(error, pointer, title)
            else:
                room = max(_MOST_WARNINGS - len(observer.warnings), 0)
                where = title or f"#{pointer}"
                observer.warnings += [f"in {where}: {text}" for text in compiled.warnings[:room]]
        if isinstance(compiled, GrammarError):
            self.faults.add(compiled)
            raise compiled
        observer.unenforced += [item._replace(pointer=pointer + item.pointer) for item in compiled.unenforced]
        return compiled.root

    def _compile(
        self, use: SchemaUse, style: str, max_gap: int | None, setting: tuple[object, ...]
    ) -> CompiledSchema:
        if grammar := text_formats.grammar_in(use.schema):
            return self._custom_tool(grammar, use, style)
        if style == "json":
            compiled = json_schema.parse_checked(use.schema, self.work, **use.options)
        else:
            if setting not in self._writers:
                self._writers[setting] = self._new_writer(style, dict(use.options), max_gap)
            write = partial(self._write, self._writers[setting], use)
            compiled, notes = with_repairs(use.schema, write, at_once=self._is_lenient)
            compiled = compiled._replace(warnings=notes + compiled.warnings)
            use = replace(use, notation="xml")
        label = self._observer.label
        return compiled._replace(root=label(compiled.root, use)) if label else compiled

    def _custom_tool(self, grammar: text_formats.TextGrammar, use: SchemaUse, style: str) -> CompiledSchema:
        """A custom tool's string may have a recursive grammar in any style, and not only in JSON."""
        try:
            root = self._text_argument(_parse(grammar, self.work), use, style)
            if load_counted(root, self.work).is_empty:
                raise GrammarError("no text of this grammar can stand in a call")
        except GrammarError as error:
            if isinstance(error, LimitError) or not self._is_lenient:
                error.pointer = None
                raise
            dropped = Unenforced("", "definition", error.message)
            return CompiledSchema(self._text_argument(ANY_TEXT, use, style), (dropped,), ())
        return CompiledSchema(root, (), ())

    def _text_argument(self, text: Node, use: SchemaUse, style: str) -> Node:
        options = completed(use.options)
        text = quoting.without_markup(text, Strings(options, self.work).barred)
        if style != "json":
            return self._new_writer(style, dict(options), None).text_argument(text_formats.INPUT, text)
        value = quoting.json_string(text, plain=Strings(options, self.work).plain_patterns)
        marks = layout_for(options, self.work).marks(0)
        return JsonObject(marks.object, marks.colon, [Member(text_formats.INPUT, value, required=True)])

    def _write(self, writer: XmlWriter | NestedWriter, use: SchemaUse, schema: Any) -> CompiledSchema:
        reader = Reader(schema, completed(use.options), self.work)
        root, may_be_empty = writer.arguments(Algebra(reader), use)
        if root is NOTHING or (may_be_empty and load_counted(root, self.work).is_empty):
            json_schema.parse_checked(schema, self.work, **use.options)  # It names a keyword at fault.
            raise GrammarError(
                "nothing that this schema allows can be written as this style's arguments; it must be an "
                "object whose required keys are declared in `properties`, with names that the style allows"
            )
        return CompiledSchema(root, tuple(reader.unenforced), reader.warnings())

    def _new_writer(
        self, style: str, options: dict[str, Any], max_gap: int | None
    ) -> XmlWriter | NestedWriter:
        most = GAP.high if max_gap is None else max_gap
        if style in XML_STYLES:
            return XmlWriter(
                XML_STYLES[style], completed(options), repeat(GAP.body, 0, most), self._observer.label
            )
        gap = repeat(_BLANK, 0, 0 if options.get("whitespace") == "compact" else most)
        return NestedWriter(NESTED_STYLES[style], completed(options), gap)

    def _options_with(
        self, style: str, any_order: bool, max_gap: int | None, excludes: Sequence[str]
    ) -> dict[str, Any]:
        options = dict(self._options)
        if any_order:
            options["property_order"] = "any"
        # The caller's own whitespace option overrides the tag's `max_whitespace_cnt`.
        is_flexible = options.get("whitespace", "flexible") == "flexible" and not options.get(
            "whitespace_pattern"
        )
        if max_gap is not None and is_flexible:
            options["whitespace_pattern"] = rf"[ \t\n\r]{{0,{max_gap}}}"
        if style != "json":
            options["markup"] = (XML_STYLES.get(style) or NESTED_STYLES[style]).markup
        if excludes:
            options["excludes"] = tuple(excludes)
        return options


def _parse(grammar: text_formats.TextGrammar, work: Work) -> Node:
    if grammar.syntax == "regex":
        return regex.parse(grammar.definition, work)
    from maskwright.frontends import lark  # Few tools have a grammar, and this is slow to import.

    return lark.parse(grammar.definition, work)


def passed_over(faults: Sequence[GrammarError]) -> list[str]:
    """The warnings for the tools that these errors leave out of a grammar."""
    warnings = [f"a tool is passed over: {fault}" for fault in faults[:_MOST_WARNINGS]]
    if len(faults) > _MOST_WARNINGS:
        warnings.append(f"{len(faults) - _MOST_WARNINGS} more tools are passed over")
    return warnings


def relocate(error: GrammarError, pointer: str, title: str | None) -> GrammarError:
    """Make an error about a part into one about the whole source."""
    error.pointer = pointer + (error.pointer or "")
    if title is not None:
        error.message = f"in {title}: {error.message}"
        error.args = (error.message,)
    return error
