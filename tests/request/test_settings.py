import pytest

from maskwright.request.constraint import RequestError
from maskwright.request.settings import ServingSettings, read_overrides


def test_the_environment_sets_the_policy_and_the_limits(host, monkeypatch):
    for name, value in {
        "ON_VIOLATION": "abort",
        "BUDGET": "On",
        "MAX_RESAMPLES": "2",
        "MAX_STATES": "7",
    }.items():
        monkeypatch.setenv(f"MASKWRIGHT_HOST_{name}", value)
    settings = ServingSettings.from_environment(host)
    assert (settings.on_violation, settings.budget, settings.max_resamples) == ("abort", True, 2)
    assert settings.limits.max_states == 7


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ON_VIOLATON", "abort", "no setting.*MASKWRIGHT_HOST_ON_VIOLATION"),
        ("ON_VIOLATION", "pray", "abort, resample or backtrack"),
        ("BUDGET", "maybe", "true or false"),
        ("MAX_RESAMPLES", "-1", "a whole number"),
        ("MAX_STATES", "0", "`MASKWRIGHT_HOST_MAX_STATES` must be a whole number from 1"),
    ],
)
def test_a_bad_variable_is_named(host, monkeypatch, name, value, message):
    monkeypatch.setenv(f"MASKWRIGHT_HOST_{name}", value)
    with pytest.raises(ValueError, match=message):
        ServingSettings.from_environment(host)


def test_a_request_overrides_the_policy_and_the_budget(host):
    arguments = {"maskwright_on_violation": "abort", "maskwright_budget": 0, "another_plugins": 1}
    assert read_overrides(arguments, host) == {"on_violation": "abort", "budget": False}


@pytest.mark.parametrize("key", ["maskwright_max_resamples", "maskwright_max_states", "maskwright_\x1b[2J"])
def test_a_request_cannot_raise_a_limit(host, key):
    with pytest.raises(RequestError, match="no setting") as caught:
        read_overrides({key: 10**6}, host)
    assert caught.value.field == "host_arguments"
    assert str(caught.value).isprintable()
