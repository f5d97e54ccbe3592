import shutil

import pytest

from maskwright import cache
from maskwright.guard import DirectoryMonitor, GuardSettings, monitor
from tests.guard.support import Clock, Host, metric, until


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def watcher(tmp_path, clock):
    return DirectoryMonitor(tmp_path, GuardSettings(max_growth_bytes=1000, max_churn_files=10), clock=clock)


def write(folder, names, size=10):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / str(name)).write_bytes(bytes(size))


def test_rapid_growth_alerts_once_in_a_cooldown(tmp_path, watcher, clock):
    write(tmp_path, ["old"], 50_000)
    assert watcher.check() is None
    alerts = []
    for minute in range(1, 21):
        write(tmp_path / "another" / "engine", [minute], 500)
        clock.advance(60)
        if alert := watcher.check():
            alerts.append((minute, alert["causes"], alert["growth_bytes"]))
    assert alerts == [(2, ["growth"], 1000), (17, ["growth"], 5000)]
    assert metric("maskwright_directory_bytes", directory=str(tmp_path)) == 60_000
    assert metric("maskwright_directory_files", directory=str(tmp_path)) == 21
    assert metric("maskwright_directory_disk_free_bytes", directory=str(tmp_path)) > 0


def test_slow_growth_is_quiet(tmp_path, watcher, clock):
    for minute in range(60):
        write(tmp_path, [minute], 90)
        clock.advance(60)
        assert watcher.check() is None


def test_a_full_cache_that_replaces_its_files_alerts_without_growing(tmp_path, watcher, clock):
    write(tmp_path, range(5))
    watcher.check()
    for start in (5, 10):
        for old in tmp_path.iterdir():
            old.unlink()
        write(tmp_path, range(start, start + 5))
        clock.advance(30)
        alert = watcher.check()
    assert (alert["causes"], alert["churn_files"], alert["growth_bytes"]) == (["churn"], 10, 0)


def test_hits_and_clearing_are_not_churn(tmp_path, watcher):
    write(tmp_path, range(50))
    watcher.check()
    for path in tmp_path.iterdir():
        path.touch()
    assert watcher.check() is None
    shutil.rmtree(tmp_path)
    assert watcher.check() is None
    assert metric("maskwright_directory_readable", directory=str(tmp_path)) == 1
    assert metric("maskwright_directory_disk_free_bytes", directory=str(tmp_path)) > 0


def test_links_are_not_followed(tmp_path):
    write(tmp_path / "elsewhere", ["big"], 100_000)
    write(tmp_path / "cache", [])
    for name, target in [
        ("loop", "cache"),
        ("out", "elsewhere"),
        ("file", "elsewhere/big"),
        ("broken", "gone"),
    ]:
        (tmp_path / "cache" / name).symlink_to(tmp_path / target)
    DirectoryMonitor(tmp_path / "cache").check()
    assert metric("maskwright_directory_files", directory=str(tmp_path / "cache")) == 4
    assert metric("maskwright_directory_bytes", directory=str(tmp_path / "cache")) < 2000


def test_a_scan_that_cannot_see_everything_says_so(tmp_path, watcher, monkeypatch):
    write(tmp_path, range(10))
    monkeypatch.setattr(monitor, "MAX_SCANNED", 5)
    watcher.check()
    assert metric("maskwright_directory_readable", directory=str(tmp_path)) == 0


@pytest.mark.anyio
@pytest.mark.parametrize("is_our_own", [False, True])
async def test_the_guard_watches_by_itself(tmp_path, is_our_own):
    before = cache.settings().directory
    cache.configure_cache(directory=tmp_path if is_our_own else None)
    try:
        watched = [] if is_our_own else [tmp_path]
        host = Host(watch_directories=watched, watch_interval_seconds=0.01, max_growth_bytes=1000)
    finally:
        cache.configure_cache(directory=before)
    await host.health_check()
    await until(lambda: metric("maskwright_directory_disk_bytes", directory=str(tmp_path)))
    write(tmp_path, ["big"], 1000)
    await until(lambda: host.reports)
    await host.guard.aclose()
    assert [(report["event"], report["directory"]) for report in host.reports] == [
        ("cache_directory", str(tmp_path))
    ]
