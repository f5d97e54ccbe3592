"""Reads a call's arguments back as JSON text, in any style. The grammar has already checked them."""

from __future__ import annotations

import ast
import json
import re
from functools import cache, cached_property
from typing import Any, NamedTuple

from maskwright.frontends.json_schema.algebra import Algebra
from maskwright.frontends.json_schema.options import completed
from maskwright.frontends.json_schema.reader import Reader
from maskwright.frontends.json_schema.repairs import repaired
from maskwright.frontends.json_schema.shapes import EVERYTHING, Array, Form, Number, Object
from maskwright.frontends.structural_tag.entries import KeySyntax
from maskwright.frontends.structural_tag.looks import is_read_as_string
from maskwright.frontends.structural_tag.xml_styles import NESTED_STYLES, XML_STYLES, NestedStyle, XmlStyle
from maskwright.limits import Work

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_SPACE = re.compile(r"[ \t\n\r]*")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "(": "{", ")": "}"}
_PYTHON_PART = re.compile(
    r"(?P<string>(?P<triple>\"{3}|'{3})(?:[^\\]|\\.)*?(?P=triple)|"
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<key>\w+)=|[\w.+-]+|[][(){},:\s]"""
)
_GEMMA_PART = re.compile(r'(?s)<\|"\|>(?P<string>.*?)<\|"\|>|[][{},\s]|(?P<key>[^][{},:<]+?)\s*:|[\w.+-]+')
_KIND_BY_FIRST = {"{": "object", "[": "array", "t": "true", "f": "false", "n": "null", '"': "string"}


class Found(NamedTuple):
    json: str
    end: int


def start_of(style: str) -> str:
    """A pattern for how arguments begin, which tells where a tool's name has ended."""
    if style in ("pythonic", "lfm"):
        return r"\((?:\)|\w+=)"
    return {"json": r"\s*\{", "gemma": r"\{"}.get(style, r"\s*[<\]]")


class ArgumentReader:
    """Reads the arguments of one tool."""

    def __init__(self, style: str, schema: Any) -> None:
        self._style, self._schema = style, schema

    def read(self, text: str, start: int) -> Found | None:
        """`None` while they are unfinished. In XML, they are whole only if the call's end comes next."""
        if self._style == "json":
            return _json(text, _skip_space(text, start))
        if self._style in XML_STYLES:
            return self._flat(XML_STYLES[self._style], text, start)
        style = NESTED_STYLES[self._style]
        if style.elements is None:
            return _bracketed(style, text, start)
        return self._container(style, text, start, self._root, is_array=False)

    @cached_property
    def _algebra(self) -> Algebra:
        return Algebra(Reader(repaired(self._schema)[0], completed({"lenient": True}), Work()))

    @property
    def _root(self) -> Form:
        return self._algebra.form(self._algebra.reader.root)

    def _within(self, form: Form, step: str | int) -> Form:
        """What may stand under a key or at an index."""
        terms = []
        for shape in form:
            if isinstance(shape, Array) and isinstance(step, int):
                terms.append(shape.item(step))
            elif isinstance(shape, Object) and isinstance(step, str):
                rules = self._algebra.terms.all_of(r.value for r in shape.rules if r.applies_to(step))
                terms.append(shape.properties.get(step, rules))
        return tuple(shape for term in terms for shape in self._algebra.form(term))

    def _flat(self, style: XmlStyle, text: str, at: int) -> Found:
        entries = []
        while entry := _entry_pattern(style.before_key, style.after_key, style.closer).match(text, at):
            key, value, at = _unescaped(entry["key"], style.keys), entry["value"], entry.end()
            if style.trims_newlines:
                value = value.removeprefix("\n").removesuffix("\n")
            if style.type_names is None:
                value = _guessed(value, self._within(self._root, key), style.python_booleans)
            elif entry["type"] == style.type_names["string"]:
                value = _quoted(value)
            entries.append(f"{_quoted(key)}: {value.strip()}")
        return Found("{" + ", ".join(entries) + "}", _skip_space(text, at))

    def _container(self, style: NestedStyle, text: str, at: int, form: Form, is_array: bool) -> Found | None:
        """The elements that come next, up to the first that is none of this container's."""
        marks = style.elements
        assert marks is not None
        opener = re.escape(marks.before_item) + "()"
        if not is_array:
            opener = f"{re.escape(marks.before_key)}(?!/)(.*?){re.escape(marks.after_key)}"
        parts: list[str] = []
        while element := re.compile(opener, re.DOTALL).match(text, at := _skip_space(text, at)):
            key = _unescaped(element[1], style.keys)
            value = self._value(
                style, text, element.end(), self._within(form, len(parts) if is_array else key)
            )
            closer = re.escape(marks.closer.format(key="\0")).replace("\0", "[^>]*")
            if value is None or not (closed := re.compile(closer).match(text, value.end)):
                return None
            parts.append(value.json if is_array else f"{_quoted(key)}: {value.json}")
            at = closed.end()
        return Found(", ".join(parts).join("[]" if is_array else "{}"), at)

    def _value(self, style: NestedStyle, text: str, at: int, form: Form) -> Found | None:
        assert style.elements is not None
        kind = next((kind for kind, mark in style.type_marks.items() if text.startswith(mark, at)), None)
        at += len(style.type_marks.get(kind or "", ""))
        end = text.find(style.elements.closer.partition("{")[0], at)
        if end < 0 or (style.type_marks and kind is None):
            return None
        raw, kinds = text[at:end], {shape.kind for shape in form}
        if kind is None and (raw.lstrip().startswith(style.elements.before_key) or not raw.strip()):
            has_items = raw.lstrip().startswith(style.elements.before_item) or "object" not in kinds
            if raw.strip() or "string" not in kinds:
                kind = "array" if has_items and "array" in kinds else "object"
        if kind in ("array", "object"):
            return self._container(style, text, at, form, is_array=kind == "array")
        return Found(_guessed(raw, form) if kind is None else _quoted(raw) if kind == "string" else raw, end)


def _json(text: str, start: int) -> Found | None:
    try:
        end = _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None
    return Found(text[start:end], end)


def _bracketed(style: NestedStyle, text: str, at: int) -> Found | None:
    """Gemma's and Python's notations are JSON but for how single parts are written."""
    parts, depth = [], 0
    while part := (_PYTHON_PART if style.is_python else _GEMMA_PART).match(text, at):
        at = part.end()
        if part["key"] is not None:
            parts.append(_quoted(part["key"]) + ": ")
        elif (string := part["string"]) is not None:
            parts.append(
                _quoted(ast.literal_eval(string.replace("\n", "\\n")) if style.is_python else string)
            )
        else:
            parts.append(_PYTHON_WORDS.get(part[0], part[0]))
            depth += (parts[-1] in "{[") - (parts[-1] in "}]")
        if depth == 0:
            return Found("".join(parts), at)
    return None


def _guessed(raw: str, form: Form, python_booleans: bool = False) -> str:
    """A value with no mark of its type is a string, unless it reads as another kind that `form` has."""
    value = raw.strip().lower() if python_booleans and raw.strip() in ("True", "False") else raw.strip()
    if all(shape.kind != "string" for shape in form):
        return value
    found = _json(value, 0) if len(value) == len(raw) else None
    if found is None or found.end < len(value) or is_read_as_string(form) or set(form) >= set(EVERYTHING):
        return _quoted(raw)
    kind = _KIND_BY_FIRST.get(value[0], "number" if value.lstrip("-")[0].isdigit() else "string")
    is_whole = value.lstrip("-").isdigit()
    fits = [s for s in form if s.kind == kind and (is_whole or not (isinstance(s, Number) and s.integer))]
    return value if fits and kind != "string" else _quoted(raw)


@cache
def _entry_pattern(before_key: str, after_key: tuple[str, ...], closer: str) -> re.Pattern[str]:
    after = r"\s*".join(map(re.escape, after_key)).replace(re.escape("{type}"), r"(?P<type>\w+)")
    return re.compile(rf"(?s)\s*{re.escape(before_key)}(?P<key>.*?){after}(?P<value>.*?){re.escape(closer)}")


def _unescaped(key: str, syntax: KeySyntax) -> str:
    for old, new in reversed(syntax.escapes):
        key = key.replace(new, old)
    return key


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
