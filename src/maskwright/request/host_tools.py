"""What an adapter changes in a request's tools before its host builds a constraint from them.

The changes are for the constraint only. The chat template still gets the tools as the client sent them.
"""

from __future__ import annotations

from typing import Any

from maskwright.frontends.structural_tag.host_tags import TOOL_KEYWORD
from maskwright.frontends.tools.custom import enforced_parameters


def function_fields(
    name: str, parameters: Any, strict: bool | None, *, operator_chose: bool
) -> dict[str, Any]:
    """The `strict` and `parameters` of a function. `strict` is `None` if the tool does not say.

    Hosts enforce arguments only on request. Here they are enforced unless the tool or the operator says not.
    """
    marked = {**parameters, TOOL_KEYWORD: name} if parameters and isinstance(parameters, dict) else parameters
    return {"strict": True if strict is None and not operator_chose else strict, "parameters": marked}


def custom_tool_fields(tool_format: Any) -> dict[str, Any]:
    """The same for the function that stands for a custom tool. Hosts would only describe its grammar."""
    return {"strict": True, "parameters": enforced_parameters(tool_format)}
