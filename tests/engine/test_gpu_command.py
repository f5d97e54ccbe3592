"""`benchmarks.gpu` is run where a GPU can be had, so it must not break in between."""

import sys

import pytest

import maskwright as mw


@pytest.fixture
def run(monkeypatch):
    from benchmarks import gpu

    monkeypatch.setattr(sys, "argv", ["gpu", "--device", "cpu", "--size", "tiny"])
    monkeypatch.setattr(gpu, "BATCHES", (1, 2))
    return gpu.main


def test_it_checks_masks_and_times_every_width(run, capsys):
    run()
    lines = capsys.readouterr().out.splitlines()
    assert "apply_bitmask equals the CPU's in all 36 cases" in lines
    assert [len(line.strip("|").split("|")) for line in lines[-2:]] == [10, 10]


def test_it_fails_if_the_path_for_devices_is_wrong(run, monkeypatch):
    apply = mw.apply_bitmask
    monkeypatch.setattr(
        mw, "apply_bitmask", lambda logits, mask, rows: logits.requires_grad or apply(logits, mask, rows=rows)
    )
    with pytest.raises(SystemExit, match="apply_bitmask is wrong"):
        run()
