from pathlib import Path

import pytest

from maskwright import cache
from maskwright.cache.config import VARIABLES, CacheSettings, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("1000", 1000), ("64MB", 2**26), (" 1.5 GiB ", 3 * 2**29), ("2k", 2048), (7, 7)],
)
def test_sizes(text, size):
    assert parse_size(text, "size") == size


@pytest.mark.parametrize("value", ["-1", "lots", "1e9", "", "9" * 30, -1, 1.5, True, None])
def test_a_bad_size_names_its_setting_and_changes_nothing(value):
    before = cache.settings()
    with pytest.raises(ValueError, match="`disk_bytes` must be a number of bytes"):
        cache.configure_cache(memory_bytes=1, disk_bytes=value)
    assert cache.settings() == before


def test_variables(monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_CACHE_BYTES", "1MB")
    monkeypatch.setenv("MASKWRIGHT_CACHE_DIR", "~/grammars")
    monkeypatch.setenv("MASKWRIGHT_MASK_CACHE_BYTES", "")
    assert CacheSettings.from_environment() == CacheSettings(
        memory_bytes=2**20, directory=Path.home() / "grammars"
    )
    monkeypatch.setenv("MASKWRIGHT_STATE_BYTES", "much")
    with pytest.raises(ValueError, match="MASKWRIGHT_STATE_BYTES"):
        CacheSettings.from_environment()


def test_a_misspelt_setting_is_an_error():
    with pytest.raises(TypeError, match="the cache has no setting `max_bytes`; did you mean `mask_bytes`"):
        cache.configure_cache(max_bytes=1)


def test_each_setting_has_a_variable():
    assert list(CacheSettings.__annotations__) == list(VARIABLES)
