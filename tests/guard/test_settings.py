import traceback

import pytest

from maskwright.guard import GuardMiddleware, GuardSettings, SettingsError, client_id, load_settings

TOML = f"""mode = "enforce"
max_distinct\t= 30
max_body_bytes = "2MB"
trusted_proxies = [
\t"10.0.0.0/8",
]

[clients."{client_id("soak")}"]
max_distinct = "none"
"""


def test_the_defaults_only_report():
    settings = GuardMiddleware(None).settings
    assert (settings.mode, settings.window_seconds, settings.report_floor) == ("report", 600, 25)
    assert settings.report_cooldown_seconds == 900


def test_arguments_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "guard.toml").write_text("[guard]\nmax_distinct = 1\nmax_requests = 1\nreport_floor = 1")
    monkeypatch.setenv("MASKWRIGHT_GUARD_CONFIG", str(tmp_path / "guard.toml"))
    monkeypatch.setenv("MASKWRIGHT_GUARD_MAX_REQUESTS", "2\r")
    monkeypatch.setenv("MASKWRIGHT_GUARD_REPORT_FLOOR", "2")
    monkeypatch.setenv("MASKWRIGHT_GUARD_EXEMPT", "ip:192.0.2.1, 192.0.2.2")
    monkeypatch.setenv("MASKWRIGHT_GUARD_KEY_HEADERS", "")
    settings = GuardMiddleware(None, report_floor=3).settings
    assert (settings.max_distinct, settings.max_requests, settings.report_floor) == (1, 2, 3)
    assert (settings.exempt, settings.key_headers) == (("ip:192.0.2.1", "ip:192.0.2.2"), ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "guard.toml").write_bytes(TOML.replace("\n", line_end).encode(encoding))
    assert load_settings(tmp_path / "guard.toml") == GuardSettings(
        mode="enforce",
        max_distinct=30,
        max_body_bytes=2 * 2**20,
        trusted_proxies=["10.0.0.0/8"],
        clients={client_id("soak"): {"max_distinct": None}},
    )


def test_a_misspelt_argument_is_an_error():
    with pytest.raises(SettingsError, match="no setting `max_distint`; did you mean `max_distinct`"):
        GuardMiddleware(None, max_distint=3)


@pytest.mark.parametrize("name", ["MASKWRIGHT_GUARD_MOED", "maskwright_guard_mode", "MASKWRIGHT_GAURD_MODE"])
def test_a_misspelt_variable_is_an_error(name, monkeypatch):
    monkeypatch.setenv(name, "enforce")
    with pytest.raises(SettingsError, match=f"`{name}`; did you mean `MASKWRIGHT_GUARD_MODE`"):
        GuardMiddleware(None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("moed = 'enforce'", r"`moed` in .*guard.toml; did you mean `mode`"),
        (
            "[clients.'ip:192.0.2.1']\nmax_distint = 1",
            "for the client ip:192.0.2.1; did you mean `max_distinct`",
        ),
        ("[clients.'ip:192.0.2.1']\nmode = 'enforce'", "it has max_distinct, max_requests, report_floor"),
        ("mode = enforce", r"guard.toml: .*line 1, column 8"),
        ("mode = 'report'\nmode = 'enforce'\n", "line 2"),
        ("exempt = " + "[" * 50_000, "cannot read"),
        ("max_distinct = " + "9" * 5000, "cannot read|whole number"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_an_error_that_names_the_place(tmp_path, text, message):
    (tmp_path / "guard.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(tmp_path / "guard.toml")


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        load_settings(tmp_path / "guard.toml")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mode", "enforcing"),
        ("max_distinct", 0),
        ("max_distinct", True),
        ("max_distinct", ""),
        ("max_distinct", 2.5),
        ("window_seconds", "nan"),
        ("window_seconds", -1),
        ("window_seconds", True),
        ("max_body_bytes", "lots"),
        ("trusted_proxies", ["*"]),
        ("trusted_proxies", 7),
        ("forwarded_header", "x forwarded"),
        ("paths", ["completions"]),
        ("clients", {"ip:192.0.2.1": 5}),
        ("watch_directories", ["a\0"]),
    ],
)
def test_a_bad_value_is_an_error_that_names_the_setting(name, value):
    with pytest.raises(SettingsError, match=f"`{name}` must be"):
        load_settings(**{name: value})


@pytest.mark.parametrize(
    "settings",
    [
        {"exempt": ["sk-secret"]},
        {"exempt": {"sk-secret": True}},
        {"clients": {"sk-secret": {}}},
        {"clients": "sk-secret"},
        {"redis_url": "http://:secret@127.0.0.1"},
        {"redis_url": "redis://:secret@127.0.0.1:port"},
        {"redis_url": "redis://127.0.0.1?pasword=secret"},
    ],
)
def test_errors_quote_no_secret(settings):
    with pytest.raises(SettingsError) as caught:
        GuardMiddleware(None, **settings)
    assert "secret" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))


def test_printed_settings_hide_the_redis_password():
    assert "secret" not in repr(GuardSettings(redis_url="redis://:secret@127.0.0.1"))


def test_ready_settings_take_no_others_beside_them():
    with pytest.raises(SettingsError, match="load_settings"):
        GuardMiddleware(None, settings=GuardSettings(), mode="enforce")


def test_a_duplicate_key_is_named_as_one(tmp_path):
    path = tmp_path / "guard.toml"
    path.write_text("max_distinct = 1\nmax_distinct = 2\n")
    with pytest.raises(SettingsError, match=r"line 2.*duplicate key"):
        load_settings(path)


def test_a_dict_is_not_taken_for_ready_settings():
    with pytest.raises(TypeError, match="load_settings"):
        GuardMiddleware(None, settings={"mode": "enforce"})


def test_words_are_read_whatever_their_case_and_padding():
    settings = load_settings(mode=" Enforce ", app_checks_keys=" ON ", max_distinct="None")
    assert (settings.mode, settings.app_checks_keys, settings.max_distinct) == ("enforce", True, None)


def test_an_empty_value_clears_an_optional_setting():
    assert load_settings(redis_url="", app_checks_keys="") == GuardSettings()
