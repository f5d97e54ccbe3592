"""Reads YAML 1.2 as JSON data, with exact numbers."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from maskwright.errors import GrammarError, LimitError, place_in
from maskwright.frontends.json_schema.source import copy_data
from maskwright.limits import Limits

_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "a no-break space follows this colon; use a plain space"


class _JsonConstructor(SafeConstructor):
    def flatten_mapping(self, node: Any) -> None:
        """Makes each key a string. The library itself misses a duplicate key that stands beside a `<<`."""
        names = set()
        for key, _ in node.value if node.merge is None else ():
            if (name := self.construct_scalar(key)) in names:
                raise ConstructorError(
                    None, None, f"duplicate key {name!r}; keep one of them", key.start_mark
                )
            if ":\xa0" in name and not key.style:  # In braces, this makes one key of a key and its value.
                raise ConstructorError(None, None, _NO_BREAK_SPACE, key.end_mark)
            names.add(name)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
        super().flatten_mapping(node)
        # Keep one entry for each key, or merges of merges would double the list at each step.
        node.value, node.merge = list({key.value: (key, value) for key, value in node.value}.values()), []

    def construct_number(self, node: Any) -> Any:
        text = self.construct_scalar(node)
        if "_" in text or text.lstrip("+-").startswith("0b"):  # Only YAML 1.1 has these numbers.
            return text
        if node.tag == _TAG + "int":
            return self.construct_yaml_int(node)
        return self.construct_yaml_float(node) if text[-1:].isalpha() else Decimal(text)  # As in `.inf`.


for _name in ("int", "float"):
    _JsonConstructor.add_constructor(_TAG + _name, _JsonConstructor.construct_number)
for _name in ("timestamp", "value", "merge"):
    _JsonConstructor.add_constructor(_TAG + _name, _JsonConstructor.construct_scalar)


def parse(text: str, limits: Limits) -> Any:
    if len(text) > limits.max_source_size:
        raise LimitError.past("max_source_size", limits.max_source_size)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    try:
        data = yaml.load(text)
    except MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except RecursionError:
        raise LimitError.past("max_nesting", limits.max_nesting) from None
    except (YAMLError, ValueError, ArithmeticError, LookupError) as error:
        raise GrammarError(f"this is not valid YAML: {str(error).splitlines()[0]}") from None
    if data is None:
        raise GrammarError("the file holds no value, or only comments")
    # The copy applies the limits, which a few aliases can pass, and refuses what JSON does not have.
    return copy_data(data, limits)


def _syntax_error(text: str, error: MarkedYAMLError) -> GrammarError:
    offset = error.problem_mark.index if error.problem_mark else 0
    cause = ", ".join(filter(None, (error.context, error.problem)))
    if text.startswith("\t", offset):
        cause = "a tab is not allowed here; use spaces"
    elif ":\xa0" in text[:offset]:
        cause, offset = _NO_BREAK_SPACE, text.index(":\xa0")
    return GrammarError(f"this is not valid YAML: {cause}", **place_in(text, offset))
