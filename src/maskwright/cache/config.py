"""The caches' limits, and the environment variables that set them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from maskwright.settings import (
    ByteCount,
    MustBe,
    SettingsReader,
    UnfitValue,
    absolute_path,
    checked,
    types_of,
)

VARIABLES = {
    "memory_bytes": "MASKWRIGHT_CACHE_BYTES",
    "state_bytes": "MASKWRIGHT_STATE_BYTES",
    "mask_bytes": "MASKWRIGHT_MASK_CACHE_BYTES",
    "directory": "MASKWRIGHT_CACHE_DIR",
    "disk_bytes": "MASKWRIGHT_CACHE_DIR_BYTES",
    "min_free_bytes": "MASKWRIGHT_CACHE_MIN_FREE_BYTES",
}


_FOLDER = MustBe("the path of a folder", before=lambda value: None if value is None else absolute_path(value))


@dataclass(frozen=True)
class CacheSettings:
    memory_bytes: ByteCount = 128 * 2**20
    state_bytes: ByteCount = 16 * 2**20
    mask_bytes: ByteCount = 96 * 2**20
    directory: Annotated[Path | None, _FOLDER] = None
    disk_bytes: ByteCount = 256 * 2**20
    min_free_bytes: ByteCount = 2**30

    @classmethod
    def from_environment(cls) -> CacheSettings:
        return cls(**_READER.read_environment(VARIABLES))

    def changed(self, changes: Mapping[str, Any]) -> CacheSettings:
        for name in changes:
            # The names are keyword arguments of `configure_cache`, so a wrong one is not a `ValueError`.
            if name not in VARIABLES:
                raise TypeError(_READER.no_such_setting(name, VARIABLES))
        return replace(self, **_READER.read(changes))


_READER = SettingsReader("the cache", types_of(CacheSettings))


def parse_size(value: object, name: str) -> int:
    """A size that is given outside the settings, as by the flag called `name`."""
    try:
        return int(checked(ByteCount, value))
    except UnfitValue as unfit:
        raise ValueError(f"{name} must be {unfit}") from None
