"""Says which values of an answer to trust: how likely each is, and where it stands in the user's text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from maskwright.decoding.results import FieldReport
from maskwright.decoding.values import DOUBTFUL, Certainty, leaves_of
from maskwright.frontends.json_scanner import Value, scan
from maskwright.frontends.json_schema.source import pointer_of

Path = tuple[str, ...]


class Document(NamedTuple):
    """An answer's text, and how sure the model was of each value in it that has no parts."""

    text: str
    leaves: Mapping[Path, Certainty]
    is_json: bool = True

    @classmethod
    def of(cls, text: str, certainties: list[Certainty], *, is_json: bool) -> Document:
        """`certainties` are in the order of the text."""
        paths = [leaf.path for leaf in leaves_of(scan(text))] if is_json else [()]
        return cls(text, dict(zip(paths, certainties, strict=False)), is_json)

    @classmethod
    def of_text(cls, text: str, probability: float) -> Document:
        return cls(text, {(): Certainty(probability)}, is_json=False)

    @property
    def is_doubtful(self) -> bool:
        """Free text is unlikely by nature, so it does not count."""
        return any(leaf.probability < DOUBTFUL and not leaf.is_free_text for leaf in self.leaves.values())

    def fields(self, source: str) -> dict[str, FieldReport]:
        """A report for each JSON Pointer. An array or an object is as likely as all of its parts together."""
        if not self.is_json:
            probability, overrode, _ = self.leaves[()]
            return {"": FieldReport(probability, overrode, span_in(source, self.text))}
        reports: dict[str, FieldReport] = {}

        def report(value: Value) -> FieldReport:
            pointer = pointer_of(value.path)
            probability, overrode, _ = self.leaves.get(value.path, Certainty(1.0))
            written = {"string": value.text, "number": value.raw}.get(value.kind, "")
            reports[pointer] = FieldReport(probability, overrode, span_in(source, written))
            if parts := [report(item) for item in value.items]:
                probability = math.prod(part.probability for part in parts)
                reports[pointer] = FieldReport(probability, any(part.overrode for part in parts), None)
            return reports[pointer]

        report(scan(self.text))
        return reports


def span_in(source: str, value: str) -> tuple[int, int] | None:
    """The first place where a value stands whole in `source`: in the same case if it can, or else in any."""
    if not value or len(value) > len(source):
        return None
    # Not within a longer word or number. Scripts that put no spaces between words have no such limit.
    before = r"(?<![0-9A-Za-z])(?<![0-9][.,](?=[0-9]))" if value[0].isascii() and value[0].isalnum() else ""
    after = r"(?![0-9A-Za-z])" if value[-1].isascii() and value[-1].isalnum() else ""
    if value[-1].isdigit():
        after = r"(?![0-9]|[.,][0-9])"  # A unit may follow a number directly.
    pattern = before + re.escape(value) + after
    found = re.search(pattern, source) or re.search(pattern, source, re.IGNORECASE)
    return found.span() if found else None
