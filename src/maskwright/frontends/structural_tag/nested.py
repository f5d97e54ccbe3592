"""Builds the arguments of styles that have their own notation for objects and arrays, at every depth."""

from __future__ import annotations

from dataclasses import replace

from maskwright.frontends import markers, regex
from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.json_grammar import keys
from maskwright.frontends.json_schema.json_grammar.arrays import build_array
from maskwright.frontends.json_schema.json_grammar.builder import JsonGrammarBuilder
from maskwright.frontends.json_schema.json_grammar.regular_items import RegularItems
from maskwright.frontends.json_schema.json_grammar.unenforceable import UnenforceableKeyword
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.shapes import (
    ANY_STRING,
    Array,
    Atom,
    Form,
    Number,
    Object,
    Shape,
    String,
)
from maskwright.frontends.json_schema.terms import TRUE, Term
from maskwright.frontends.observer import SchemaUse
from maskwright.frontends.quoting import escaped
from maskwright.frontends.structural_tag import looks
from maskwright.frontends.structural_tag.entries import KeySyntax, bare_object, escaped_key
from maskwright.frontends.structural_tag.xml_styles import NestedStyle
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import (
    EMPTY_TEXT,
    NOTHING,
    Chars,
    DistinctArray,
    JsonString,
    Meet,
    Node,
    Punctuation,
    Repeat,
    Words,
    literal,
)

_PYTHON_NAMES = {"true": "True", "false": "False", "null": "None"}
# Python reads the two escapes of a surrogate pair as two characters, where JSON reads one.
_WITHOUT_PAIRS = Repeat(Chars(((0, 0xFFFF),)))
# All escapes of Python's that stand for no markup. It keeps the backslash of an unknown one, as in `\d+`.
_PYTHON_ESCAPE = r"\\(?:[^\x00-\x1f0-9xuUN]|u(?!00[2-7]|[dD][89a-fA-F])[0-9a-fA-F]{4})"
_LIKE_NO_CODE = r"""(?:[^][(){}"'\\\x00-\x1f]|\\[nt\\])"""
_QUOTED_KEY = KeySyntax(r"""[^"'\\\x00-\x1f]+""", r"""(?!.*<\|tool_call_)[^"'\\\x00-\x1f]+""")


class NestedWriter:
    """Builds arguments in one style, with one set of options. It holds the style's punctuation."""

    def __init__(self, style: NestedStyle, options: CompileOptions, gap: Node) -> None:
        self.style, self.options, self.gap = style, options, gap
        elements = style.elements
        if elements is None:
            self.array = self.brackets("[", "]")
            self.object = self.brackets("{", "}")
            self.colon = chain(gap, literal(":"), gap)
        else:
            opener, closer = (
                markers.fixed_text(elements.before_item),
                markers.fixed_text(elements.item_closer),
            )
            separator = chain(closer, gap, opener)
            self.array = Punctuation(EMPTY_TEXT, chain(gap, opener), separator, chain(closer, gap))
            before_key = markers.fixed_text(elements.before_key)
            self.object = Punctuation(EMPTY_TEXT, chain(gap, before_key), before_key, EMPTY_TEXT)
            self.colon = markers.fixed_text(elements.after_key)
        self.outermost, self.outermost_colon = self.object, self.colon
        if style.is_python:  # vLLM looks for calls with a pattern that allows no other spaces.
            self.outermost = Punctuation(literal("()"), literal("("), chain(literal(","), gap), literal(")"))
            self.outermost_colon = literal("=")

    def brackets(self, opening: str, closing: str) -> Punctuation:
        start, end = chain(literal(opening), self.gap), literal(closing)
        return Punctuation(
            chain(start, end), start, chain(self.gap, literal(","), self.gap), chain(self.gap, end)
        )

    def arguments(self, algebra: Algebra, use: SchemaUse) -> tuple[Node, bool]:
        """The arguments, and whether only the core can tell if there are any."""
        shapes = [shape for shape in algebra.form(algebra.reader.root) if isinstance(shape, Object)]
        builder = _NestedBuilder(algebra, self, shapes)
        marks, colon = self.outermost, self.outermost_colon
        root = either([bare_object(builder, s, builder.keys, marks, colon, builder.entry) for s in shapes])
        builder.finish()
        builder.json.finish()
        return root, builder.may_be_empty or builder.json.may_be_empty

    def text_argument(self, key: str, text: Node) -> Node:
        """One argument, a string that is in `text`. That need not be regular, and must hold no markup."""
        value = chain(self.type_mark("string"), either([self.quoted(text, q) for q in self.style.quotes]))
        return chain(
            self.outermost.open,
            literal(key),
            self.outermost_colon,
            value,
            self.closer(key),
            self.outermost.close,
        )

    def type_mark(self, kind: str) -> Node:
        return literal(self.style.type_marks[kind]) if self.style.type_marks else EMPTY_TEXT

    def quoted(self, text: Node, quote: str) -> Node:
        mark = markers.fixed_text(quote) if quote else EMPTY_TEXT
        return chain(mark, self.inside_quotes(text, quote), mark)

    def inside_quotes(self, text: Node, quote: str) -> Node:
        return escaped(text, quote) if self.style.is_python else text

    def closer(self, key: str | None) -> Node:
        """What ends an entry. A grammar cannot repeat an undeclared key, so there any such key will do."""
        if self.style.elements is None:
            return EMPTY_TEXT
        before, has_key, after = self.style.elements.closer.partition("{key}")
        if has_key and key is None:
            any_key = regex.constant(self.style.keys.extra or "")
            return chain(markers.fixed_text(before), any_key, literal(after), self.gap)
        key_text = escaped_key(key or "", self.style.keys) if has_key else ""
        return chain(markers.fixed_text(before + key_text + after), self.gap)


class _NestedBuilder(JsonGrammarBuilder):
    """One schema's values. Nothing is indented, so every level is 0."""

    writes_json = False

    def __init__(self, algebra: Algebra, writer: NestedWriter, outermost: list[Object]) -> None:
        super().__init__(algebra, writer.options)
        self.json = JsonGrammarBuilder(algebra, writer.options)
        self._writer, self._notation = writer, writer.style
        self._is_typeless = writer.style.guesses_types and writer.style.elements is not None
        self.keys = writer.style.keys
        # A grammar cannot check an undeclared key's closing tag, and after a wrong one the parser drops the
        # later arguments. So undeclared keys are allowed only if no argument is required.
        repeats_keys = writer.style.elements is not None and "{key}" in writer.style.elements.closer
        if repeats_keys and any(shape.required or shape.low or shape.implies for shape in outermost):
            self.keys = self.keys._replace(extra=None)

    def entry(self, term: Term, name: str | None) -> Node:
        return chain(self.node(term, 0), self._writer.closer(name))

    def form(self, form: Form, level: int) -> Node:
        if not self._notation.guesses_types:
            return super().form(form, level)
        if form == TRUE.form:
            # The schema allows any value, so it does not matter which type the parser guesses.
            form = tuple(s for s in form if not self._is_typeless or s.kind in ("string", "object", "array"))
            return super().form(form, level)
        is_string = looks.is_read_as_string(form)
        return either(
            [self._among(shape, form) for shape in form if isinstance(shape, String) or not is_string]
        )

    def _among(self, shape: Shape, rivals: Form) -> Node:
        """A value whose type the parser has to guess."""
        if isinstance(shape, String):
            return self._string(shape, rivals)
        if self._is_typeless and isinstance(shape, (Array, Object)):
            # The parser reads elements as the first of array and object that the schema names. It reads an
            # empty container as an empty string.
            kinds = {rival.kind for rival in rivals}
            may_be_empty = not shape.low and not (isinstance(shape, Object) and shape.required)
            if kinds >= {"array", "object"} or (isinstance(shape, Array) and shape.prefix):
                return self._as_json(shape)
            if "string" in kinds and may_be_empty and ANY_STRING not in rivals:
                return either([self._as_json(shape), self.shape(replace(shape, low=1), 0)])
        return self.shape(shape, 0)

    def shape(self, shape: Shape, level: int) -> Node:
        self.work.spend(6)
        if isinstance(shape, String):
            return self._string(shape, ())
        if isinstance(shape, Atom) and self._notation.is_python:
            return Words((_PYTHON_NAMES[shape.kind], shape.kind))
        if isinstance(shape, (Atom, Number)):
            return self._as_json(shape)
        if isinstance(shape, Object):
            return self._object(shape)
        if shape.repeats:
            return NOTHING
        if shape.unique:
            return self._distinct(shape)
        return chain(self._writer.type_mark("array"), build_array(self, shape, 0, self._writer.array))

    def _as_json(self, shape: Shape) -> Node:
        return chain(self._writer.type_mark("json"), self.json.shape(shape, 0))

    def _string(self, shape: String, rivals: Form) -> Node:
        is_free = shape is ANY_STRING and self.options["max_string_length"] is None
        if self._notation.is_python and is_free and not self.options["excludes"]:
            quotes = dict.fromkeys((*self._notation.quotes, *self._notation.multiline_quotes))
            return either(map(self._any_python_string, quotes))
        text = looks.unmistakable_text(self, shape, rivals)
        options = [self._writer.quoted(text, quote) for quote in self._notation.quotes]
        if self._notation.is_python and (shape.patterns or shape.not_patterns) and text is not NOTHING:
            # `escaped` cannot look into a pattern, and leaves out its escapes.
            options.append(JsonString(Meet([text, _WITHOUT_PAIRS]), plain=True))
        return chain(self._writer.type_mark("string"), either(options))

    def _any_python_string(self, quote: str) -> Node:
        """A string with no constraints, so each character may be written in any way that Python reads."""
        part = rf"[^{quote[0]}\\\x00-\x1f]|{_PYTHON_ESCAPE}"
        if quote in self._notation.multiline_quotes:
            part += r"|[\n\t]"
        if len(quote) > 1:
            # In a stream vLLM pairs quotes singly, so it takes what is between two inner ones for code.
            part = rf"(?:{quote[0]}{_LIKE_NO_CODE}*{quote[0]})?(?:{part})"
        inside = regex.constant(f"(?:{part})*")
        return chain(literal(quote), looks.without(inside, list(self.strings.barred)), literal(quote))

    def _object(self, shape: Object) -> Node:
        writer, marks = self._writer, self._writer.object
        if self._notation.is_python:
            return either([self._dictionary(shape, literal(quote)) for quote in self._notation.quotes])
        node = chain(
            writer.type_mark("object"), bare_object(self, shape, self.keys, marks, writer.colon, self.entry)
        )
        if self.keys.extra is not None or not keys.regions(self, shape):
            return node
        # With no key to write, a model that began with an element would be forced to leave the object empty.
        return either([node if shape.properties else NOTHING, self._as_json(shape)])

    def _dictionary(self, shape: Object, quote: Node) -> Node:
        plain = self._writer.object
        marks = replace(plain, open=chain(plain.open, quote), separator=chain(plain.separator, quote))
        return bare_object(self, shape, _QUOTED_KEY, marks, chain(quote, self._writer.colon), self.entry)

    def _distinct(self, shape: Array) -> Node:
        """The core compares regular texts, and a mark may be a token. So the marks go between the items.

        That works for strings and other scalars. Other items are left to JSON from the first on, since a
        model that had written one in the style could only end the array there.
        """
        writer, form = self._writer, self.algebra.form(shape.rest)
        if shape.high is not None and shape.high < 2:
            return self.shape(replace(shape, unique=None), 0)
        kinds = {item.kind for item in form}
        has_containers = form != TRUE.form and not kinds.isdisjoint(("array", "object"))
        if shape.prefix or shape.counts or has_containers:
            return self._as_json(shape) if self._notation.reads_json else self._without_uniqueness(shape)

        is_of_one_kind = kinds in ({"string"}, {"number"})
        short = replace(shape, unique=None, high=int(is_of_one_kind))
        options = [build_array(self, short, 0, writer.array)]
        rivals = form if self._notation.guesses_types else ()
        text = either(looks.unmistakable_text(self, s, rivals) for s in form if isinstance(s, String))
        for quote in self._notation.quotes if text is not NOTHING else ():
            mark = markers.fixed_text(quote) if quote else EMPTY_TEXT
            items = looks.without(writer.inside_quotes(text, quote), [EMPTY_TEXT])
            options.append(self._items(shape, chain(writer.type_mark("string"), mark), items, mark))
        if not (self._notation.guesses_types and text is not NOTHING):
            scalars = RegularItems(self.json, 0).of(tuple(s for s in form if isinstance(s, (Atom, Number))))
            before = writer.type_mark("json")
            options.append(self._items(shape, before, scalars.others, EMPTY_TEXT, scalars.compact))
        self.may_be_empty = True
        node = chain(writer.type_mark("array"), either(options))
        return (
            either([node, self._as_json(shape)]) if self._notation.reads_json and not is_of_one_kind else node
        )

    def _without_uniqueness(self, shape: Array) -> Node:
        cause = UnenforceableKeyword(
            shape.unique, "this style cannot keep such items distinct; drop `uniqueItems`"
        )
        return self._without_keyword(shape, 0, cause)

    def _items(
        self, shape: Array, before: Node, items: Node, after: Node, compact: Node | None = None
    ) -> Node:
        plain, most = self._writer.array, self.options["max_items"] or self.work.limits.max_repeat
        high = min(self.work.limits.max_repeat if shape.high is None else shape.high, max(most, shape.low))
        if items is NOTHING or high == 0:
            return NOTHING
        opening = chain(plain.open, before)
        marks = Punctuation(
            opening, opening, chain(after, plain.separator, before), chain(after, plain.close)
        )
        return DistinctArray(marks, NOTHING, items, max(shape.low, 1), high, compact=compact)
