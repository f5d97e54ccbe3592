"""How the builder gives up on one keyword, which is then refused or, under `lenient`, dropped."""

from __future__ import annotations

from maskwright.frontends.json_schema.terms import Origin


class UnenforceableKeyword(Exception):
    """A keyword cannot be enforced on a shape, and narrowing the shape would leave nothing useful."""

    def __init__(self, origin: Origin | None, reason: str) -> None:
        self.origin = origin
        self.reason = reason
