"""The caches' limits, and the environment variables that set them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

VARIABLES = {
    "memory_bytes": "MASKWRIGHT_CACHE_BYTES",
    "state_bytes": "MASKWRIGHT_STATE_BYTES",
    "mask_bytes": "MASKWRIGHT_MASK_CACHE_BYTES",
    "directory": "MASKWRIGHT_CACHE_DIR",
    "disk_bytes": "MASKWRIGHT_CACHE_DIR_BYTES",
    "min_free_bytes": "MASKWRIGHT_CACHE_MIN_FREE_BYTES",
}


@dataclass(frozen=True)
class Settings:
    memory_bytes: int = 128 * 2**20
    state_bytes: int = 16 * 2**20
    mask_bytes: int = 96 * 2**20
    directory: Path | None = None
    disk_bytes: int = 256 * 2**20
    min_free_bytes: int = 2**30

    @classmethod
    def from_environment(cls) -> Settings:
        found = {name: os.environ.get(variable, "").strip() for name, variable in VARIABLES.items()}
        return cls(**{name: _read(name, text, VARIABLES[name]) for name, text in found.items() if text})

    def changed(self, changes: dict[str, Any]) -> Settings:
        for name in changes:
            if name not in VARIABLES:
                raise TypeError(f"there is no cache setting {name!r}; there are {', '.join(VARIABLES)}")
        return replace(self, **{name: _read(name, value, name) for name, value in changes.items()})


def parse_size(value: object, name: str) -> int:
    """Bytes from a number, or from text such as `64MB`. Units are powers of 1,024."""
    size = value
    if isinstance(value, str):
        match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) *(?:([KMGT])I?)?B?", value.strip().upper())
        if match:
            size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
    if type(size) is not int or not 0 <= size < 2**62:
        raise ValueError(f"{name} must be a number of bytes, such as 1000000 or 64MB, not {value!r}")
    return size


def _read(name: str, value: Any, known_as: str) -> Any:
    if name != "directory":
        return parse_size(value, known_as)
    if value is None:
        return None
    if not isinstance(value, (str, os.PathLike)) or not os.fspath(value) or "\0" in os.fspath(value):
        raise ValueError(f"{known_as} must be the path of a folder, or None, not {value!r}")
    return Path(value).expanduser().absolute()
