"""The Python type of a string that must stand in the user's text."""

from __future__ import annotations

from typing import Annotated, Any

from maskwright.frontends.json_schema.keywords import QUOTE


class _QuoteMark:
    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(core_schema), QUOTE: True}

    def __repr__(self) -> str:
        return "Quote"


Quote = Annotated[str, _QuoteMark()]
