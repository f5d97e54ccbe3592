"""The schema of a pydantic class, made to allow what the class takes where pydantic's own schema does not.

This is imported only when such a class is given, since pydantic is slow to import.
"""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, TypeAdapter

from maskwright.errors import GrammarError
from maskwright.frontends.json_schema.pydantic_models.compiled_patterns import with_patterns
from maskwright.frontends.json_schema.pydantic_models.generator import ExactGenerator, generator_for


def schema_of(model: Any) -> dict[str, Any]:
    """`model` is a class or a `TypeAdapter`."""
    try:
        schema: dict[str, Any] = _generated(model)
    except GrammarError:
        raise
    except Exception as error:
        raise GrammarError(f"{getattr(model, '__name__', model)} has no JSON Schema: {error}") from error
    for definition in (schema, *schema.get("$defs", {}).values()):
        if isinstance(definition, dict) and "properties" in definition:
            # pydantic says nothing where it ignores extra keys, and `true` where it keeps them.
            definition.setdefault("additionalProperties", False)
            for field in definition["properties"].values():
                if isinstance(field, dict) and isinstance(field.get("default"), float):
                    del field["default"]  # It may be infinite, which JSON cannot hold.
    _require_tags(schema)
    return schema


def _generated(model: Any) -> Any:
    if isinstance(model, TypeAdapter):
        given = vars(model)["_type"]
        if (hint := with_patterns(given)) is not given:
            model = TypeAdapter(hint, config=model._config)
        return model.json_schema(schema_generator=generator_for(model._config or {}))
    is_standard = (
        getattr(model.model_json_schema, "__func__", None) is vars(BaseModel)["model_json_schema"].__func__
    )
    return (
        model.model_json_schema(schema_generator=ExactGenerator) if is_standard else model.model_json_schema()
    )


def _require_tags(data: Any) -> None:
    """pydantic needs a union's tag to read a document, even where the tag has a default."""
    if isinstance(data, dict) and isinstance(data.get("oneOf"), list):
        tag = data.get("discriminator")
        if isinstance(tag, dict) and isinstance(tag.get("propertyName"), str):
            data.setdefault("required", [tag["propertyName"]])
    if isinstance(data, (dict, list)):
        for child in data.values() if isinstance(data, dict) else data:
            _require_tags(child)
