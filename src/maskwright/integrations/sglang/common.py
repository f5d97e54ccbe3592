"""What every process of SGLang shares: names and settings."""

from __future__ import annotations

import dataclasses
import functools
import logging

from maskwright.request.settings import Host, ServingSettings
from maskwright.settings import Switch

HOST = Host("MASKWRIGHT_SGLANG_", "custom_params", logging.getLogger("sglang.maskwright"))
BACKEND = "maskwright"


@dataclasses.dataclass(frozen=True)
class SGLangSettings(ServingSettings):
    guard: Switch = False
    """SGLang has no flag for middleware, so this is how the guard is switched on."""


@functools.cache
def server_settings() -> SGLangSettings:
    return SGLangSettings.from_environment(HOST)
