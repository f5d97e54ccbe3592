"""What a client is told of a failure."""

from __future__ import annotations

import logging
from typing import Any

from starlette.requests import ClientDisconnect

from maskwright.decoding import GenerationError
from maskwright.errors import GrammarError
from maskwright.guard.refusals import error_body
from maskwright.request.compile_queue import ClientGone
from maskwright.request.turns import QueueFull

_log = logging.getLogger("maskwright.server")


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code

    @classmethod
    def of(cls, error: Exception) -> ApiError:
        """What to tell the client of an error met while decoding its request."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, QueueFull):
            return cls(error.status, str(error), code=error.code)
        if isinstance(error, ClientDisconnect | ClientGone):
            # nginx's status for this. Only the access log can see it.
            return cls(499, "the client has left")
        if isinstance(error, GenerationError):
            return cls(400, f"no valid output was reached: {error}", code="generation_failed")
        if isinstance(error, GrammarError):
            return cls(400, str(error), code="invalid_constraint")
        _log.error("A request failed", exc_info=error)
        return cls(500, "the server failed on this request; its log has the cause")

    def body(self) -> dict[str, Any]:
        return error_body(self.status, str(self), self.param, self.code)
