from dataclasses import asdict

import pytest

from maskwright import cache


@pytest.fixture(autouse=True)
def fresh_cache():
    before = asdict(cache.settings())
    cache.configure_cache(directory=None)
    cache.clear_cache()
    yield
    cache.configure_cache(**before)
