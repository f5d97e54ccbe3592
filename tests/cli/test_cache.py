import pytest

from maskwright.cache.disk import DiskCache
from maskwright.cli.main import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MASKWRIGHT_CACHE_MIN_FREE_BYTES", "0")
    disk = DiskCache(tmp_path / "cache", 10**6, 0)
    for i in range(20):
        disk.write(f"{i:064x}", b"entry")
    return disk.directory


def test_stats(folder, capsys):
    assert main(["cache", "stats"]) == 0
    assert "entries: 20\n" in capsys.readouterr().out


def test_prune_keeps_what_was_used(folder):
    DiskCache(folder, 10**6, 0).mark_used(f"{0:064x}")
    assert main(["cache", "prune"]) == 0
    assert len(list(folder.glob("*.mwc"))) == 20
    assert main(["cache", "prune", "--max-bytes", "13KB"]) == 0
    assert [path.stem for path in folder.glob("*.mwc")] == [f"{0:064x}"]


def test_clear_touches_only_its_own_files(folder, tmp_path, capsys):
    (folder / "nested").mkdir()
    others = [
        folder / "notes.txt",
        folder / "mine.mwc",
        folder / "nested" / f"{1:064x}.mwc",
        tmp_path / "target",
    ]
    for path in others:
        path.write_text("not the cache's")
    link = folder / f"{99:064x}.mwc"
    link.symlink_to(tmp_path / "target")
    (folder / "maskwright.incoming").write_text("half written")
    assert main(["cache", "clear"]) == 0
    assert "Removed 20 entries" in capsys.readouterr().out
    assert all(path.read_text() == "not the cache's" for path in [*others, link])
    assert len(list(folder.iterdir())) == 5


@pytest.mark.parametrize("action", ["stats", "prune", "clear"])
def test_a_folder_that_is_no_cache_is_left_as_it_is(tmp_path, action):
    assert main(["cache", action, "--dir", str(tmp_path)]) == 0
    assert main(["cache", action, "--dir", str(tmp_path / "missing")]) == 0
    assert not list(tmp_path.iterdir())


def test_mistakes(monkeypatch, capsys):
    monkeypatch.delenv("MASKWRIGHT_CACHE_DIR", raising=False)
    assert main(["cache", "stats"]) == 0
    assert "is off" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 2
    assert "--dir" in capsys.readouterr().err
    assert main(["cache", "stats", "--dir", __file__]) == 2
    assert main(["cache", "prune", "--max-bytes", "lots"]) == 2
