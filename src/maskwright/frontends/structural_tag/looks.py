"""Where nothing marks a value's type, a parser goes by the schema and by how the text looks.

vLLM's parsers try each type that the schema names, with Python's `int`, `float` and `json.loads`, and keep
the text as a string only if all of those fail. So a string is left out exactly when one of them would read
it as a value that the schema may refuse.
"""

from __future__ import annotations

import re
from dataclasses import replace

from maskwright.frontends import regex
from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.numbers import build_number
from maskwright.frontends.json_schema.shapes import ANY_STRING, INTEGER, WHOLE_KIND, Form, Number, String
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import NOTHING, Meet, Node

_DIGITS = r"\d+(?:_\d+)*"
_PYTHON_INT = rf"\s*[-+]?{_DIGITS}\s*"
_PYTHON_FLOAT = rf"\s*[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?\s*"
_BOOLEAN = r"(?i)\s*(?:true|false|0|1)\s*"

_GAP = r"[ \t\n\r]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrtu])*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_KEY = f"{_STRING}{_GAP}:{_GAP}"
# A regular expression cannot pair brackets. This checks all else, so it holds every JSON text and few others.
_ITEM = (
    rf"(?:\[{_GAP}|\{{{_GAP}{_KEY})*"
    rf"(?:{_STRING}|{_NUMBER}|true|false|null|\[{_GAP}\]|\{{{_GAP}\}})(?:{_GAP}[\]}}])*"
)
_ITEMS = f"{_ITEM}(?:{_GAP},{_GAP}(?:{_KEY})?{_ITEM})*"
_JSON = {
    "number": _NUMBER,
    "string": _STRING,
    "array": rf"\[{_GAP}(?:{_ITEMS}{_GAP})?\]",
    "object": rf"\{{{_GAP}(?:{_KEY}{_ITEMS}{_GAP})?\}}",
    **{word: word for word in ("true", "false", "null")},
}


def unmistakable_text(builder: BuildContext, shape: String, rivals: Form) -> Node:
    """The values of `shape`, less those that a parser would turn into an invalid one of the `rivals`."""
    risky = _risky_looks(rivals)
    if risky and shape.values is not None:
        values = [value for value in shape.values if not any(re.fullmatch(r, value) for r in risky)]
        if not values:
            return NOTHING
        shape = replace(shape, values=values)
    text = builder.strings.text(shape)
    builder.may_be_empty |= bool(shape.patterns or shape.not_patterns or shape.excluded)
    if shape.values is not None or not risky:
        return text
    unwanted = [regex.constant(looks) for looks in risky]
    if (harmless := _valid_integers(builder, rivals)) is not NOTHING:
        unwanted = [Meet([either(unwanted)], [harmless])]
    return without(text, unwanted)


def is_read_as_string(form: Form) -> bool:
    """With no `type`, a parser takes any text for a string, so it must meet what is asked of strings."""
    return ANY_STRING not in form and len({shape.kind for shape in form}) == len(WHOLE_KIND)


def without(text: Node, unwanted: list[Node]) -> Node:
    if not unwanted or text is NOTHING:
        return text
    # The core counts a length limit only at the top of a `Meet`, so this one is kept flat.
    return Meet(text.all_of, [*text.none_of, *unwanted]) if isinstance(text, Meet) else Meet([text], unwanted)


def _risky_looks(form: Form) -> list[str]:
    """What a string must not look like, since a parser would read it as a value that may be invalid."""
    kinds = {shape.kind for shape in form}
    whole = {shape.kind for shape in form if shape is WHOLE_KIND[shape.kind]}
    risky = []
    if numbers := [shape for shape in form if isinstance(shape, Number) and "number" not in whole]:
        if not all(shape.integer for shape in numbers):
            risky.append(_PYTHON_FLOAT)
        elif INTEGER not in form:
            risky.append(_PYTHON_INT)
    if ("true" in kinds) != ("false" in kinds):
        risky.append(_BOOLEAN)
    if not kinds.isdisjoint(("array", "object")):
        # The parser tries the text as JSON, and keeps a value of whatever type it gets.
        risky += [f"{_GAP}{text}{_GAP}" for kind, text in _JSON.items() if kind not in whole]
    return risky


def _valid_integers(builder: BuildContext, form: Form) -> Node:
    """Texts such as `007` and `+47`, which are no JSON, but which a parser reads as a valid number."""
    uncapped = builder.options.copy()
    uncapped["max_digits"] = None
    numbers = either(
        build_number(shape, uncapped, builder.work) for shape in form if isinstance(shape, Number)
    )
    if numbers is NOTHING:
        return NOTHING
    return chain(regex.constant(r"\+?0*"), Meet([numbers, regex.constant("[0-9]+")]))
