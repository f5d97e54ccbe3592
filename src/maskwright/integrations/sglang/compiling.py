"""Compiles a constraint where the request is taken, and sends the result on with it.

In the scheduler's process a compile would hold the GIL that every step needs, once for each rank, and could
not know its client. The scheduler still compiles for a front end that is not ours, such as the Rust server.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from maskwright.guard.middleware import taking_turns_as
from maskwright.integrations.patching import find
from maskwright.integrations.sglang.common import HOST, server_settings
from maskwright.request import compile_queue
from maskwright.request.fields import read_parameters
from maskwright.request.fields.sglang import KEYS
from maskwright.request.policy import Decision, decide
from maskwright.request.turns import QueueFull

COMPILED = "_maskwright_compiled"
"""The key of `custom_params` for the saved grammar. It is in base64, since they must be JSON."""
# SGLang's word for any JSON value.
_ANY_JSON = "$$ANY$$"


def fields_for(key: str, text: Any) -> dict[str, Any]:
    """The `structured_outputs` for which a sampling parameter stands. `key` is one of `KEYS`' values."""
    if key == "json" and text == _ANY_JSON:
        return {key: {}}
    # The front end sends `structured_outputs` this way. No grammar starts with a brace.
    if key == "grammar" and isinstance(text, str) and text.startswith("{"):
        return dict(json.loads(text))
    return {key: text}


def decide_on(fields: dict[str, Any], arguments: Mapping[str, Any], whitespace: dict[str, Any]) -> Decision:
    return decide(read_parameters(fields, arguments, HOST), server_settings(), whitespace)


def server_whitespace() -> dict[str, Any]:
    """SGLang's own flags for the white space in JSON, as options of a schema."""
    serving = find("sglang.srt.runtime_context:get_serving")()
    if serving.constrained_json_disable_any_whitespace:
        return {"whitespace": "compact"}
    if (most := serving.constrained_json_max_whitespace_cnt) is not None:
        return {"whitespace_pattern": rf"[ \t\n\r]{{0,{most}}}"}
    pattern = serving.constrained_json_whitespace_pattern
    return {} if pattern is None else {"whitespace_pattern": pattern}


async def attach_grammars(obj: Any, request: Any, preferred: Mapping[str, Any]) -> None:
    """Give each of a request's sampling parameters its grammar. `preferred` are the server's defaults."""
    given = getattr(obj, "sampling_params", None)
    listed = given if isinstance(given, list) else [given]
    if not any(isinstance(each, dict) and any(map(each.get, KEYS)) for each in listed):
        return
    scope, whitespace = getattr(request, "scope", None), server_whitespace()

    async def compile_each() -> list[Any]:
        length = server_settings().max_compile_queue
        with taking_turns_as(scope):
            return [
                await compile_queue.run(partial(_with_grammar, each, preferred, whitespace), length)
                for each in listed
            ]

    attached = None
    try:
        # The client of a request in the background is expected to leave.
        if scope is None or getattr(obj, "background", False):
            attached = await compile_each()
        else:
            attached = await compile_queue.unless_gone(compile_each(), request.receive)
    except compile_queue.ClientGone:
        raise ValueError("the client has left") from None
    except QueueFull as error:
        raise _refusal(error, scope) from None
    finally:
        if attached is None:
            # SGLang's clean-up after a stream reads this, which it would have set next.
            obj.is_single = not isinstance(obj.rid, list)
    obj.sampling_params = attached if isinstance(given, list) else attached[0]


def _with_grammar(params: Any, preferred: Mapping[str, Any], whitespace: dict[str, Any]) -> Any:
    """A copy, since offline they are the caller's own. SGLang has its own refusals for other shapes."""
    fields = [field for field in KEYS if params.get(field)] if isinstance(params, dict) else []
    arguments = len(fields) == 1 and ({**preferred, **params}.get("custom_params") or {})
    if not isinstance(arguments, dict):
        return params
    grammar = decide_on(fields_for(KEYS[fields[0]], params[fields[0]]), arguments, whitespace).compile()
    assert grammar is not None
    return {**params, "custom_params": {**arguments, COMPILED: base64.b64encode(grammar.to_bytes()).decode()}}


def _refusal(error: QueueFull, scope: Any) -> Exception:
    """`/generate` takes a status from a `ValueError`, of which the other routes would make a 400."""
    if not scope["path"].endswith("generate"):
        refusal: Exception = find("fastapi:HTTPException")(error.status, str(error))
        return refusal
    refusal = ValueError(str(error))
    vars(refusal)["status_code"] = error.status
    return refusal
