"""Sends the guard's error responses, in OpenAI's format."""

from __future__ import annotations

import json
import math
from typing import Any

from maskwright import metrics
from maskwright.guard.bodies import Send
from maskwright.guard.quota import DISTINCT, RATE, ClientLimits, QuotaRefusal


def error_body(status: int, message: str, param: str | None, code: str | None) -> dict[str, Any]:
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    return {"error": {"message": message, "type": kind, "param": param or None, "code": code}}


async def refuse(
    send: Send, status: int, code: str, message: str, *, field: str = "", retry_after: int = 0
) -> None:
    metrics.record_refusal(code)
    body = json.dumps(error_body(status, message, field, code)).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if retry_after:
        headers.append((b"retry-after", b"%d" % retry_after))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def refuse_for_now(send: Send, refusal: QuotaRefusal, policy: ClientLimits) -> None:
    await refuse(
        send, 429, refusal.reason, explain(refusal, policy), retry_after=math.ceil(refusal.retry_after)
    )


def explain(refusal: QuotaRefusal, policy: ClientLimits) -> str:
    wait = math.ceil(refusal.retry_after)
    return {
        DISTINCT: f"You have reached the quota of {policy.max_distinct} distinct constraints in "
        f"{policy.window_seconds:g} seconds. Known ones keep working; a new one fits in {wait} seconds.",
        RATE: f"You have reached the limit of {policy.max_requests} structured requests in "
        f"{policy.rate_window_seconds:g} seconds. Try again in {wait} seconds.",
    }[refusal.reason]
