"""Defends an inference server against floods of unique constraints."""

from maskwright.guard.identity import client_id
from maskwright.guard.middleware import GuardMiddleware
from maskwright.guard.monitor import DirectoryMonitor
from maskwright.guard.settings import GuardSettings, SettingsError, load_settings

__all__ = [
    "DirectoryMonitor",
    "GuardMiddleware",
    "GuardSettings",
    "SettingsError",
    "client_id",
    "load_settings",
]
