"""A schema that a small model can fill in a few tokens."""

from typing import Literal

import pydantic


class Weather(pydantic.BaseModel, extra="forbid"):
    city: Literal["Paris", "Lund"]
    degrees: int = pydantic.Field(ge=-40, le=50)
    sky: str = pydantic.Field(max_length=10)


SCHEMA = Weather.model_json_schema()
TOOL = {"type": "function", "function": {"name": "report", "parameters": SCHEMA}}
COMPACT = {"json": SCHEMA, "disable_any_whitespace": True}
