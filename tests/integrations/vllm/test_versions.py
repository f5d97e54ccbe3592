import pytest

from maskwright.integrations.vllm import versions


@pytest.mark.parametrize(
    ("version", "count"),
    [("0.26.0", 4), ("0.27.1", 3), ("0.30.0", 3), ("0.32.0", 1), ("0.33.0", 0), ("0.35.1.dev7+gabc", 0)],
)
def test_what_each_release_lacks(version, count):
    assert (len(versions.caveats(version)), versions.is_too_old(version)) == (count, False)


@pytest.mark.parametrize("version", ["0.37.0", "0.100.0rc1", "1.0.0", "dev", "0.1.dev123+gabc"])
def test_an_unknown_release_gets_a_warning_and_no_refusal(version):
    [caveat] = versions.caveats(version)
    assert "has not been tried" in caveat
    assert not versions.is_too_old(version)


@pytest.mark.parametrize("version", ["0.25.1", "0.9.2"])
def test_a_release_can_be_too_old(version):
    assert versions.is_too_old(version)
