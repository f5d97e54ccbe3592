"""Tells who sent a request: a hash of its API key, else its address."""

from __future__ import annotations

import functools
import hashlib
import ipaddress
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from maskwright.request.turns import Sender

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Headers = Iterable[tuple[bytes, bytes]]

_UNKNOWN = "ip:unknown"
_KEY_ID = re.compile(r"key:[0-9a-f]{16}")
_FORWARDED_FOR = re.compile(r'(?:^|;)\s*for="?([^";]*)', re.IGNORECASE)
_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([^:]*):\d+")


def client_id(api_key: str | bytes) -> str:
    """The name by which reports and settings know the holder of this key."""
    key = api_key.encode() if isinstance(api_key, str) else api_key
    return "key:" + hashlib.sha256(key).hexdigest()[:16]


def normalise_id(name: str) -> str | None:
    """A client's name in the form that reports use, or `None` if it is not a valid name."""
    if name == _UNKNOWN or _KEY_ID.fullmatch(name):
        return name
    address = _parse_address(name.removeprefix("ip:").removesuffix("/64"))
    return None if address is None else _address_id(address)


class Identifier:
    """Names clients. Of a forwarded header, it believes only the entries that trusted proxies wrote."""

    def __init__(
        self, key_headers: Sequence[str], trusted_proxies: Sequence[str], forwarded_header: str
    ) -> None:
        self._key_headers = [name.lower().encode() for name in key_headers]
        self._proxies = [ipaddress.ip_network(proxy) for proxy in trusted_proxies]
        self._forwarded_header = forwarded_header.lower().encode()

    def sender_of(self, scope: Mapping[str, Any]) -> Sender:
        """Who sent the request with this ASGI scope."""
        peer = scope.get("client")
        return self.identify(scope["headers"], peer[0] if peer else None)

    def identify(self, headers: Headers, peer: str | None) -> Sender:
        address = self._address_of(headers, peer)
        for name in self._key_headers:
            key = first_header(headers, name).strip()
            # Servers ignore the case of the scheme, so `bearer` and `Bearer` must be one client.
            if name == b"authorization" and (words := key.split(None, 1)):
                key = words[1] if len(words) == 2 else b"" if key.lower() == b"bearer" else key
            if key:
                return Sender(client_id(key), address)
        return Sender(address, address)

    def _address_of(self, headers: Headers, peer: str | None) -> str:
        address = _parse_address(peer or "")
        if address is None:
            return _UNKNOWN
        return _address_id(self._origin(address, headers) if self._is_proxy(address) else address)

    def _is_proxy(self, address: Address) -> bool:
        return any(address in network for network in self._proxies)

    def _origin(self, address: Address, headers: Headers) -> Address:
        chain = b",".join(value for name, value in headers if name == self._forwarded_header)
        # Each proxy appends the address of its peer. So read from the right, and stop at the first address
        # that is not a trusted proxy: the client could have forged anything before it.
        for hop in reversed(chain.decode("latin-1").split(",")):
            named = _FORWARDED_FOR.search(hop) if self._forwarded_header == b"forwarded" else None
            earlier = _parse_address((named[1] if named else hop).strip()[:64])
            if earlier is None:
                break
            address = earlier
            if not self._is_proxy(address):
                break
        return address


def first_header(headers: Headers, wanted: bytes) -> bytes:
    """The first of repeated headers, which is the one that Starlette's apps read."""
    for name, value in headers:
        if name == wanted:
            return value
    return b""


@functools.lru_cache(maxsize=1024)
def _parse_address(text: str) -> Address | None:
    with_port = _WITH_PORT.fullmatch(text)
    try:
        address = ipaddress.ip_address((with_port[1] or with_port[2] or "") if with_port else text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _address_id(address: Address) -> str:
    if address.version == 4:
        return f"ip:{address}"
    # One subscriber usually holds a whole /64, and may use any address in it.
    return f"ip:{ipaddress.IPv6Address(int(address) >> 64 << 64)}/64"
