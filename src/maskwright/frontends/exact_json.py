"""Writes JSON whose numbers may be `Decimal`s, without losing a digit."""

from __future__ import annotations

import json
import os
from decimal import Decimal
from typing import Any


def dumps(data: Any, **options: Any) -> str:
    """As `json.dumps`. Reading the text with `parse_float=Decimal` gives the same data back."""
    # `json` has no hook that writes a bare number. So each `Decimal` is written as a string between two
    # marks that the data cannot hold, and the marks are then removed together with the quotes.
    mark = os.urandom(16).hex()

    def marked(number: object) -> str:
        if not isinstance(number, Decimal):
            raise TypeError(f"{type(number).__name__} is not JSON")
        # Bare digits would be read back as an `int`, and draft 4 tells the two apart.
        return f"{mark}{number}{mark}" if number.as_tuple().exponent else f"{mark}{number:E}{mark}"

    return json.dumps(data, default=marked, **options).replace(f'"{mark}', "").replace(f'{mark}"', "")
