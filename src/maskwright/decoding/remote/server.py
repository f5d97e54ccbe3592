"""A server as the caller names it, and the ways in which one can fail."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any
from urllib.parse import unquote, urlsplit

KEY_VARIABLE = "OPENAI_API_KEY"
_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True)
class Server:
    """A vLLM, SGLang or `maskwright serve` server, for a caller who needs more than its bare address.

    If it has several models, the address ends with `#` and the name of one.
    """

    address: str
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    """By default, that in `OPENAI_API_KEY`."""
    concurrency: int = 32
    """The most requests that this process has under way at once."""
    retry_seconds: float = 600.0
    """How long a request is tried again while the server is away or too busy. A restart takes minutes."""

    def __post_init__(self) -> None:
        # No error quotes the address, since it may hold a secret.
        parts = urlsplit(self.address) if is_address(self.address) else None
        if parts is None or not parts.hostname:
            raise ValueError("a server's address looks like http://localhost:8000")
        if "@" in parts.netloc or parts.query:
            raise ValueError(f"a server's address takes no password or query; put a key in {KEY_VARIABLE}")
        try:
            _ = parts.port
        except ValueError:
            raise ValueError("the port in the server's address must be a number up to 65535") from None
        if type(self.concurrency) is not int or self.concurrency < 1:
            raise ValueError(f"concurrency must be a whole number of 1 or more, not {self.concurrency!r}")
        if not (isinstance(self.retry_seconds, Real) and self.retry_seconds >= 0):
            raise ValueError(f"retry_seconds must be a number of 0 or more, not {self.retry_seconds!r}")

    @property
    def base_url(self) -> str:
        """Where the routes of OpenAI's API are."""
        url = self.address.partition("#")[0].rstrip("/")
        return url if re.search(r"/v\d", urlsplit(url).path) else f"{url}/v1"

    @property
    def model(self) -> str:
        return unquote(self.address.partition("#")[2])


def is_address(model: Any) -> bool:
    return isinstance(model, str) and _ADDRESS.match(model) is not None


def server_of(model: Any) -> Server | None:
    """`None` for a local model."""
    return model if isinstance(model, Server) else Server(model) if is_address(model) else None


class ServerError(OSError):
    """A server could not be reached, or did not answer a request. `status` is the HTTP status, if any."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Refused(ServerError, ValueError):
    """The fault is in this one request. A local model raises `ValueError` for such a prompt too."""


class Unusable(ServerError):
    """No other request would fare better."""
