import os

import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_guard_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("MASKWRIGHT_GUARD_"):
            monkeypatch.delenv(name)
