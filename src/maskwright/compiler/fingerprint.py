"""Names a constraint by what it means, without compiling it.

Callers share whatever is compiled under one fingerprint, so only what cannot matter is left out of it.
"""

from __future__ import annotations

import marshal
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from maskwright.compiler.recipe import Recipe, read
from maskwright.errors import LimitError
from maskwright.limits import DEFAULT_LIMITS, Limits


def fingerprint(
    kind: str, source: Any, options: Mapping[str, Any] | None = None, limits: Limits = DEFAULT_LIMITS
) -> str:
    """The fingerprint that `Grammar.from_<kind>(source, **options)` would have."""
    try:
        return fingerprint_of(read(kind, source, options or {}, limits))
    except RecursionError:
        raise LimitError.past("max_nesting", limits.max_nesting) from None


def fingerprint_of(recipe: Recipe) -> str:
    kind, source, options = recipe
    front_end = recipe.front_end
    if front_end.has_parts:
        source = [part.fingerprint for part in source]
    return digest(kind, front_end.canonical(source, options), options)


def digest(*data: Any) -> str:
    """A hash of plain data, the same in every process."""
    try:
        # Several times quicker than text. Later versions of the format depend on objects' identities.
        encoded = marshal.dumps(data, 2)
    except ValueError:  # It holds a `Decimal` or a `Limits`.
        try:
            encoded = ascii(data).encode()
        except ValueError:
            raise LimitError("a number is past max_number_digits; shorten it", "max_number_digits") from None
    return sha256(encoded).hexdigest()
