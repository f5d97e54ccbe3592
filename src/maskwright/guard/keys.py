"""Computes the keys by which the guard tells constraints apart.

A key is a constraint's fingerprint, computed in under half the usual time. The usual way first validates and
copies the caller's data, which is needless for a body that the guard has just parsed.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from maskwright.compiler.fingerprint import digest, fingerprint_of
from maskwright.compiler.recipe import Recipe, read
from maskwright.limits import DEFAULT_LIMITS
from maskwright.request.constraint import Constraint

# Most requests repeat a constraint exactly, and hashing its source is quicker than normalising it.
_keys_by_source: dict[str, str] = {}
_MAX_CACHED_KEYS = 4096
_KEY_DIGITS = 32
# Parsing holds the GIL, so a longer source is only hashed, and not normalised.
_MAX_PARSED_CHARACTERS = 1_000_000


def _read_fraction(text: str) -> float | Decimal:
    """A float, unless that would merge two numbers which the compiler tells apart."""
    number = float(text)
    if len(text) < 16 and "e" not in text and "E" not in text:
        return number
    exact = Decimal(text)
    return number if exact == Decimal(repr(number)) else exact


DECODER = json.JSONDecoder(parse_float=_read_fraction)


def key_of(constraint: Constraint) -> str:
    """The key of a constraint in a body. Its source must come from `DECODER`."""
    return _remembered(_work_out, constraint)


def key_of_compiled(constraints: Sequence[Constraint]) -> str:
    """The key of the constraint that a host is about to compile.

    The order of tools must not change the key, and each host puts the tools in a different place. So the
    order of every list and object is ignored.
    """
    return "".join(_remembered(_work_out_unordered, constraint) for constraint in constraints)


def _remembered(work_out: Callable[[Constraint], str], constraint: Constraint) -> str:
    source = constraint.source
    source_hash = digest(work_out.__name__, constraint.kind, source, constraint.options)
    if isinstance(source, str) and len(source) > _MAX_PARSED_CHARACTERS:
        return source_hash[:_KEY_DIGITS]
    key = _keys_by_source.get(source_hash)
    if key is None:
        if len(_keys_by_source) >= _MAX_CACHED_KEYS:
            _keys_by_source.clear()
        key = _keys_by_source[source_hash] = work_out(constraint)[:_KEY_DIGITS]
    return key


def _work_out_unordered(constraint: Constraint) -> str:
    if constraint.problem is None:
        with suppress(ValueError, TypeError, RecursionError):
            recipe = read(constraint.kind, constraint.source, constraint.options, DEFAULT_LIMITS)
            bare = recipe.front_end.canonical(recipe.source, recipe.options)
            return digest(recipe.kind, _unordered(bare), recipe.options)
    return constraint.fingerprint()


def _unordered(data: Any) -> str:
    if isinstance(data, dict):
        return digest(sorted((key, _unordered(value)) for key, value in data.items()))
    if not isinstance(data, list | tuple):
        return repr(data)
    if set(map(type, data)) == {str}:  # Such as a long `enum`, for which this is several times quicker.
        return digest("texts", sorted(data))
    return digest(sorted(map(_unordered, data)))


def _work_out(constraint: Constraint) -> str:
    with suppress(ValueError, ArithmeticError, RecursionError):
        if constraint.is_json or constraint.offers_tools:
            source = constraint.defining_source
            data = DECODER.decode(source) if isinstance(source, str) else source
            return fingerprint_of(Recipe(constraint.kind, data, constraint.options))
    return constraint.fingerprint()  # This works for malformed constraints too.
