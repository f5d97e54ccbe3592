import os
import resource
import subprocess
import sys
import time

import pytest

import maskwright as mw
from maskwright import Grammar
from maskwright.cache import disk
from maskwright.cache.store import store
from maskwright.compiler import saved

LIMIT = 200_000
WRITER = """
import itertools, sys, maskwright as mw
mw.configure_cache(directory=sys.argv[1], disk_bytes=int(sys.argv[2]), min_free_bytes=0)
for i in range(int(sys.argv[3])):
    mw.Grammar.from_choice([f"{sys.argv[3]} {i}" * (1 + i % 300)])
    print(flush=True)
"""


@pytest.fixture
def folder(tmp_path):
    mw.configure_cache(directory=tmp_path / "cache", disk_bytes=LIMIT, min_free_bytes=0, memory_bytes=0)
    return tmp_path / "cache"


def figure(name):
    return mw.cache_stats()["disk"][name]


def entries(folder):
    return sorted(folder.glob("*.mwc"))


def occupied(folder):
    return sum(path.stat().st_blocks * 512 for path in [folder, *folder.iterdir()])


def test_a_hit_gives_the_same_grammar_and_the_file_holds_no_source(folder):
    schema = {"pattern": r"(a+)\1", "description": "a secret"}
    first, second = (Grammar.from_json_schema(schema, lenient=True) for _ in range(2))
    assert (figure("misses"), figure("hits")) == (1, 1)
    assert second.to_bytes() == first.to_bytes()
    assert second.matches("[1]")
    assert b"secret" not in entries(folder)[0].read_bytes()


@pytest.mark.parametrize("damage", ["empty", "half", "flipped", "another", "saved", "pipe", "folder", "link"])
def test_a_bad_entry_is_a_miss(folder, tmp_path, damage):
    other = Grammar.from_regex("other")
    (others,) = entries(folder)
    Grammar.from_regex("mine")
    (path,) = set(entries(folder)) - {others}
    data = path.read_bytes()
    path.unlink()
    outside = tmp_path / "outside"
    outside.write_text("not ours")
    {
        "empty": path.touch,
        "half": lambda: path.write_bytes(data[: len(data) // 2]),
        "flipped": lambda: path.write_bytes(data[:-36] + b"x" + data[-35:]),
        "another": lambda: path.write_bytes(others.read_bytes()),
        "saved": lambda: path.write_bytes(other.to_bytes()),
        "pipe": lambda: os.mkfifo(path),
        "folder": path.mkdir,
        "link": lambda: path.symlink_to(outside),
    }[damage]()
    assert Grammar.from_regex("mine").matches("mine")
    assert figure("hits") == 0
    assert outside.read_text() == "not ours"
    Grammar.from_regex("mine")
    assert figure("hits") == (damage != "folder")


def test_a_flood_stays_within_the_limit_and_spares_an_entry_in_use(folder):
    for _ in range(2):
        Grammar.from_regex("steady")
    for i in range(300):
        Grammar.from_choice([str(i) * (1 + i)])
        assert occupied(folder) <= LIMIT
    assert figure("evictions") > 200
    Grammar.from_regex("steady")
    assert figure("hits") == 2


def test_use_from_memory_keeps_an_entry_on_disk(folder):
    mw.configure_cache(memory_bytes="1MB")
    for _ in range(2):
        Grammar.from_regex("steady")
    (path,) = entries(folder)
    for i in range(100):
        Grammar.from_choice([str(i)])
    assert path.exists()


def test_nothing_is_written_under_the_floor_of_free_space(folder):
    mw.configure_cache(min_free_bytes=2**61)
    assert Grammar.from_regex("a").matches("a")
    assert (entries(folder), figure("errors")) == ([], 1)


def test_a_folder_that_cannot_be_made_fails_no_request_and_is_logged_once(folder, caplog):
    folder.write_text("a file is in the way")
    assert Grammar.from_regex("a").matches("a")
    assert Grammar.from_regex("b").matches("b")
    assert figure("errors") == 2
    assert len(caplog.records) == 1


def test_a_write_that_runs_out_of_room_fails_no_request_and_leaves_nothing(folder):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    store().disk.counts["errors"] = 1  # The first error is logged, and the log is a file too.
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, before[1]))
    try:
        grammar = Grammar.from_regex("a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert grammar.matches("a")
    assert figure("errors") == 2
    assert [path.name for path in folder.iterdir()] == ["maskwright.ledger"]
    assert figure("bytes") == disk._FIXED_BYTES


@pytest.mark.parametrize("ledger", [b"", b"garbage", None])
def test_a_lost_ledger_is_counted_again(folder, ledger):
    for i in range(120):
        Grammar.from_choice([str(i)])
        assert occupied(folder) <= LIMIT
        path = folder / "maskwright.ledger"
        path.unlink() if ledger is None else path.write_bytes(ledger)
    assert len(entries(folder)) > 20


def test_two_writers_and_a_kill(folder):
    def start(count):
        return subprocess.Popen([sys.executable, "-c", WRITER, folder, str(LIMIT), str(count)], stdout=-1)

    with start(20_000) as victim, start(1000) as survivor:
        try:
            for writer in [victim, survivor] * 20:
                assert writer.stdout.readline()
            for _ in range(10):
                with store().disk._ledger(patience=30):
                    assert occupied(folder) <= LIMIT
                time.sleep(0.003)
        finally:
            victim.kill()
        survivor.communicate(timeout=60)
    assert survivor.returncode == 0
    assert occupied(folder) <= LIMIT
    assert all(saved.unpack(path.read_bytes()).product for path in entries(folder))
    for _ in range(2):
        Grammar.from_regex("afterwards")
    assert figure("hits") == 1


def test_a_large_folder_is_evicted_from_a_sample(folder, monkeypatch):
    monkeypatch.setattr(disk, "_SAMPLE_FILES", 20)
    for _ in range(2):
        Grammar.from_regex("steady")
    for i in range(200):
        before = figure("evictions")
        Grammar.from_choice([str(i)])
        assert figure("evictions") - before <= 20 // 5
        assert occupied(folder) <= figure("bytes") <= LIMIT
    assert figure("evictions") > 100
    Grammar.from_regex("steady")
    assert figure("hits") == 2


def test_a_ledger_far_above_the_truth_is_counted_again_and_costs_no_entry(folder, monkeypatch):
    monkeypatch.setattr(disk, "_SAMPLE_FILES", 5)
    for i in range(10):
        Grammar.from_choice([str(i)])
    (folder / "maskwright.ledger").write_bytes(b"%020d" % LIMIT)
    Grammar.from_regex("next")
    assert len(entries(folder)) == 11
    assert figure("bytes") < LIMIT / 2
