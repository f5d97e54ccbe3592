"""Names constraints as fingerprints do, at under half the cost.

A fingerprint first checks and copies whatever a caller passed. A body that the guard has just parsed needs
neither, and schemas are most of the guard's time.
"""

from __future__ import annotations

import json
import marshal
from decimal import Decimal
from hashlib import sha256
from typing import Any

from maskwright.frontends.json_schema import without_annotations
from maskwright.openai_constraints import Constraint

# The last version of the format that writes equal data as equal bytes.
_MARSHAL_VERSION = 2

# Most requests repeat a constraint to the letter, and a hash of that is quicker than a walk over it.
_by_spelling: dict[str, str] = {}
_MAX_SPELLINGS = 4096


def _read_fraction(text: str) -> float | Decimal:
    """A float, unless that would merge two numbers which the compiler tells apart."""
    number = float(text)
    if len(text) < 16 and "e" not in text and "E" not in text:
        return number
    exact = Decimal(text)
    return number if exact == Decimal(repr(number)) else exact


DECODER = json.JSONDecoder(parse_float=_read_fraction)


def key_of(constraint: Constraint) -> str:
    """The name under which a constraint counts. Its source must come from `DECODER`."""
    try:
        spelling = _digest(constraint.source, constraint)
    except ValueError:  # It holds a Decimal, or is very deep.
        return _work_out(constraint)
    key = _by_spelling.get(spelling)
    if key is None:
        if len(_by_spelling) >= _MAX_SPELLINGS:
            _by_spelling.clear()
        key = _by_spelling[spelling] = _work_out(constraint)
    return key


def _work_out(constraint: Constraint) -> str:
    try:
        source = constraint.source
        if constraint.kind == "json_schema":
            schema = DECODER.decode(source) if isinstance(source, str) else source
            return _digest(without_annotations(schema), constraint)
        if constraint.kind == "tools":
            return _digest([_bare_tool(tool) for tool in constraint.callable_tools()], constraint)
    except (ValueError, ArithmeticError, RecursionError):
        pass  # The fingerprint copes with anything.
    return constraint.fingerprint()


def _digest(source: Any, constraint: Constraint) -> str:
    data = marshal.dumps((constraint.kind, source, constraint.options), _MARSHAL_VERSION)
    return sha256(data).hexdigest()[:32]


def _bare_tool(tool: dict[str, Any]) -> Any:
    function = tool.get("function")
    if not isinstance(function, dict):
        return tool
    return function.get("name"), function.get("strict"), without_annotations(function.get("parameters"))
