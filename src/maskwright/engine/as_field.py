"""What pydantic asks of a `Grammar` that is a field's type, alone or as in `Annotated[str, grammar]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic_core import core_schema

from maskwright.compiler.embedded import string_keywords
from maskwright.compiler.recipe import Recipe
from maskwright.frontends.json_schema.pydantic_models.constraints import on_strings


def checked(inner: Any, recipe: Recipe, matches: Callable[[str], bool]) -> Any:
    """`inner` is the core schema of the annotated type, or `None` for the grammar alone."""

    def check(value: Any) -> Any:
        if isinstance(value, str) and not matches(value):
            raise ValueError(f"the text does not match the field's {recipe.kind} grammar")
        return value

    return core_schema.no_info_before_validator_function(check, inner or core_schema.str_schema())


def described(emitted: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """`emitted` is the JSON Schema of the annotated type."""
    return on_strings(emitted, string_keywords(recipe))
