"""Builds XML arguments from a schema's top-level object, which the JSON Schema front end has read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from maskwright.frontends import markers, regex
from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.json_grammar.builder import JsonGrammarBuilder
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.reader import TYPE_LEAVES
from maskwright.frontends.json_schema.shapes import (
    ANY_NUMBER,
    ANY_STRING,
    INTEGER,
    Form,
    Object,
    Shape,
    String,
)
from maskwright.frontends.json_schema.source import pointer_of
from maskwright.frontends.json_schema.terms import TRUE, Subschema, Term
from maskwright.frontends.observer import SchemaUse
from maskwright.frontends.structural_tag import looks
from maskwright.frontends.structural_tag.entries import bare_object
from maskwright.frontends.structural_tag.xml_styles import XmlStyle
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Node, Punctuation, Repeat, Words, literal

_COMMON_TERMS = frozenset({TRUE, *TYPE_LEAVES.values()})
_NEWLINE = literal("\n")
_MAYBE_NEWLINE = Repeat(_NEWLINE, 0, 1)
_NEWLINE_AT_AN_END = r"(?s)\n.*|.*\n"


def is_one_string(schema: object) -> bool:
    """It then stands for one bare value. Hosts that lay out the arguments themselves ask for it this way."""
    return isinstance(schema, dict) and schema.get("type") == "string"


class XmlWriter:
    """Builds arguments in one style, with one set of options. What tools have in common is built once."""

    def __init__(
        self,
        style: XmlStyle,
        options: CompileOptions,
        gap: Node,
        label: Callable[[Node, SchemaUse], Node] | None,
    ) -> None:
        self._style, self._options, self._gap, self._label = style, options, gap, label
        before_key = markers.fixed_text(style.before_key)
        self._marks = Punctuation(EMPTY_TEXT, before_key, before_key, EMPTY_TEXT)
        self._closer = markers.fixed_text(style.closer)
        self._common_values: dict[Term, Node] = {}
        self._after_keys: dict[str, Node] = {}

    def arguments(self, algebra: Algebra, use: SchemaUse) -> tuple[Node, bool]:
        """The arguments, and whether only the core can tell if there are any."""
        builder = JsonGrammarBuilder(algebra, self._options)
        if is_one_string(use.schema):
            strings = [shape for shape in algebra.form(algebra.reader.root) if isinstance(shape, String)]
            return either([looks.unmistakable_text(builder, shape, ()) for shape in strings]), True
        value_of = partial(self._value, builder, use)
        objects = [
            bare_object(builder, shape, self._style.keys, self._marks, EMPTY_TEXT, value_of)
            for shape in algebra.form(algebra.reader.root)
            if isinstance(shape, Object)
        ]
        builder.finish()
        return chain(self._gap, either(objects)), builder.may_be_empty

    def text_argument(self, key: str, text: Node) -> Node:
        """One argument, a string that is in `text`. That need not be regular, and must hold no markup."""
        padding = _NEWLINE if self._style.trims_newlines else EMPTY_TEXT
        opening = chain(self._marks.open, literal(key), self._after_key("string"))
        return chain(self._gap, opening, padding, text, padding, self._closer, self._gap)

    def _after_key(self, kind: str) -> Node:
        type_name = self._style.type_names[kind] if self._style.type_names else ""
        if type_name not in self._after_keys:
            first, *others = (
                markers.fixed_text(text.format(type=type_name)) for text in self._style.after_key
            )
            self._after_keys[type_name] = chain(first, *[chain(self._gap, other) for other in others])
        return self._after_keys[type_name]

    def _value(self, builder: JsonGrammarBuilder, use: SchemaUse, term: Term, name: str | None) -> Node:
        """All that follows the key, up to the next one."""
        if term in self._common_values:
            return self._common_values[term]
        type_names = self._style.type_names
        form = (ANY_STRING,) if term is TRUE and not type_names else builder.algebra.form(term)
        strings = [shape for shape in form if isinstance(shape, String)]
        others: dict[Node, list[Node]] = {}
        for shape in form if type_names or not looks.is_read_as_string(form) else ():
            for kind, node in self._other_than_string(builder, term, shape):
                others.setdefault(self._after_key(kind), []).append(node)

        # Where only its looks tell JSON from a string, padding would make it a string.
        is_ambiguous = strings and not type_names
        padding = (
            self._gap if not is_ambiguous else _MAYBE_NEWLINE if self._style.trims_newlines else EMPTY_TEXT
        )
        options = [
            chain(after_key, self._closed(chain(padding, either(nodes), padding), use, term, name))
            for after_key, nodes in others.items()
        ]
        if strings:
            text = either([self._bare(builder, shape, () if type_names else form) for shape in strings])
            as_text = replace(use, notation="lines" if self._style.trims_newlines else "text")
            options.append(chain(self._after_key("string"), self._closed(text, as_text, term, name)))
        value = chain(either(options), self._gap)
        if term in _COMMON_TERMS and not self._label:
            self._common_values[term] = value
        return value

    def _other_than_string(
        self, builder: JsonGrammarBuilder, term: Term, shape: Shape
    ) -> list[tuple[str, Node]]:
        """Each way to write the shape, with the kind that it is marked as."""
        if isinstance(shape, String):
            return []
        ways = [(shape.kind, builder.shape(shape, 0))]
        if shape.kind in ("true", "false") and self._style.python_booleans:
            ways.append((shape.kind, literal(shape.kind.title())))
        if shape is ANY_NUMBER and term is TRUE and "integer" in (self._style.type_names or ()):
            ways.append(("integer", builder.shape(INTEGER, 0)))
        return ways

    def _bare(self, builder: JsonGrammarBuilder, shape: String, rivals: Form) -> Node:
        text = looks.unmistakable_text(builder, shape, rivals)
        is_free = shape is ANY_STRING and self._options["max_string_length"] is None
        if is_free or text is NOTHING or not self._style.trims_newlines:
            return text
        if isinstance(text, Words) and all(word == word.strip("\n") for word in text.texts):
            return chain(_MAYBE_NEWLINE, text, _MAYBE_NEWLINE)
        unpadded = looks.without(text, [regex.constant(_NEWLINE_AT_AN_END)])
        return either([chain(_NEWLINE, text, _NEWLINE), unpadded])

    def _closed(self, value: Node, use: SchemaUse, term: Term, name: str | None) -> Node:
        node = chain(value, self._closer)
        if self._label is None or name is None or node is NOTHING:
            return node
        path = pointer_of((name,))
        # Equal subschemas share a term, so its own place may be another argument's.
        is_listed = isinstance(use.schema, dict) and name in (use.schema.get("properties") or ())
        within = (
            term.place.pointer() if isinstance(term, Subschema) and not is_listed else f"/properties{path}"
        )
        return self._label(node, replace(use, within=within, path=path, closer=self._style.closer))
