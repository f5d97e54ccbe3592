"""The Python type of a string that must stand in the user's text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from maskwright.frontends.json_schema.keywords import QUOTE

if TYPE_CHECKING:
    Quote = str
else:

    class Quote(str):
        """As a field's type, it asks for words from the prompt. The value is a plain `str`."""

        @classmethod
        def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
            return handler(str)

        @classmethod
        def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
            return {**handler(core_schema), QUOTE: True}
