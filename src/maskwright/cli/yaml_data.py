"""Reads YAML as JSON data.

PyYAML does the parsing, but by YAML 1.2's core schema: under its own default the key `on` and the country
code `NO` would be booleans, a date would not be a string, and 0.1 would not be exact.
"""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import yaml

from maskwright.errors import GrammarError, LimitError, place_in
from maskwright.limits import Limits, Work

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "infinite": r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.BaseLoader):
    pass


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def parse(text: str, limits: Limits) -> Any:
    if len(text) > limits.max_source_size:
        raise LimitError.past("max_source_size", limits.max_source_size)
    try:
        root = yaml.compose(text, _Loader)
        if root is None:
            raise GrammarError("the file holds only comments")
        return _Converter(text, limits).convert(root, 0)
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if text[offset : offset + 1] == "\t":
            cause = "a tab is not allowed here; use spaces"
        elif ":\xa0" in text[:offset]:
            cause, offset = "a no-break space follows this colon; use a plain space", text.index(":\xa0")
        raise GrammarError(f"this is not valid YAML: {cause}", **place_in(text, offset)) from None
    except yaml.reader.ReaderError as error:
        raise GrammarError(
            f"this is not valid YAML: {error.reason}", **place_in(text, error.position)
        ) from None
    except RecursionError:
        raise LimitError.past("max_nesting", limits.max_nesting) from None


class _Converter:
    def __init__(self, text: str, limits: Limits) -> None:
        self.text = text
        self.limits = limits
        self.work = Work(limits)  # A few aliases can stand for a huge document.

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self.work.spend(2)
        if depth > self.limits.max_nesting:
            raise LimitError.past("max_nesting", self.limits.max_nesting, **self.place(node))
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self.mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self.convert(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            if kind in ("str", "merge"):
                return node.value
            if kind == "infinite":
                raise GrammarError(f"JSON has no {node.value}; write a finite number", **self.place(node))
            if kind in _SCALARS and re.fullmatch(_SCALARS[kind], node.value):
                return self.scalar(kind, node)
        raise GrammarError(f"the tag {node.tag} has no meaning for this value in JSON", **self.place(node))

    def scalar(self, kind: str, node: yaml.ScalarNode) -> Any:
        text = node.value
        if kind in ("null", "bool"):
            return None if kind == "null" else text.lower() == "true"
        try:
            if kind == "float":
                return Decimal(text)
            return int(text, 0 if text.startswith(("0o", "0x")) else 10)
        except (ValueError, ArithmeticError):
            limit = self.limits.max_number_digits
            raise LimitError.past("max_number_digits", limit, **self.place(node)) from None

    def mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        own = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise GrammarError("a key must be a string", **self.place(key))
            converted = self.convert(value, depth)
            if key.tag == _TAG + "merge":
                for merged in converted if isinstance(converted, list) else [converted]:
                    if not isinstance(merged, dict):
                        raise GrammarError("only mappings can be merged with <<", **self.place(key))
                    result.update({name: item for name, item in merged.items() if name not in result})
            elif key.value in own:
                raise GrammarError(f"duplicate key {key.value!r}; keep one of them", **self.place(key))
            else:
                own.add(key.value)
                result[key.value] = converted
        return result

    def place(self, node: yaml.Node) -> dict[str, Any]:
        return place_in(self.text, node.start_mark.index)
