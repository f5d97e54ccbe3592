"""Turns the reason that a request failed into the exception from which vLLM's server makes its answer."""

from __future__ import annotations

from http import HTTPStatus

from maskwright.integrations.patching import find
from maskwright.request.progress import Setback

# Before 0.33 an output has no field for an error, so its `stop_reason` must also say whose fault it is.
_BY_CLIENT = "Invalid request: "


def as_stop_reason(failure: Setback) -> str:
    return f"{_BY_CLIENT if failure.by_client else ''}{failure.error}"


def exception_for(stop_reason: str) -> Exception:
    if stop_reason.startswith(_BY_CLIENT):
        return client_error(stop_reason.removeprefix(_BY_CLIENT))
    return http_error(stop_reason, HTTPStatus.INTERNAL_SERVER_ERROR) or RuntimeError(stop_reason)


def client_error(message: str, parameter: str | None = None) -> Exception:
    error: Exception = find("vllm.exceptions:VLLMValidationError")(message, parameter=parameter)
    return error


def http_error(message: str, status: HTTPStatus) -> Exception | None:
    """`None` before 0.29, where an exception cannot choose its status."""
    kind = getattr(find("vllm.exceptions"), "GracefulHTTPError", None)
    return kind(message, status) if kind else None
