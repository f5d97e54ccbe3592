from dataclasses import dataclass, replace
from typing import Annotated, Literal

import pytest

from maskwright.settings import ByteCount, MustBe, SettingsReader, Switch, lower_case, types_of

Tray = Annotated[Literal["top", "bottom"], MustBe("top or bottom", before=lower_case)]


@dataclass(frozen=True)
class Oven:
    lit: Switch = False
    room: ByteCount = 1
    tray: Tray = "bottom"
    code: Annotated[str, MustBe("at most four digits", pattern="^[0-9]{0,4}$", secret=True)] = "0000"

    def __post_init__(self):
        READER.check_fields(self)


READER = SettingsReader("the oven", types_of(Oven))
VARIABLES = {name: f"OVEN_{name.upper()}" for name in READER.types}


def test_every_source_gives_the_same_values(tmp_path, monkeypatch):
    for name, text in {"OVEN_LIT": " On\r", "OVEN_ROOM": "2k", "OVEN_TRAY": "Top"}.items():
        monkeypatch.setenv(name, text)
    (tmp_path / "oven.toml").write_text('[oven]\nlit = true\nroom = "2KB"\ntray = "top"')
    expected = {"lit": True, "room": 2048, "tray": "top"}
    assert READER.read_environment(VARIABLES) == expected
    assert READER.read_file(str(tmp_path / "oven.toml"), table="oven") == expected
    assert READER.read({"x_lit": 1, "x_room": 2048, "x_tray": "top"}, prefix="x_") == expected


def test_a_blank_variable_is_unset_unless_kept(monkeypatch):
    monkeypatch.setenv("OVEN_CODE", " ")
    assert READER.read_environment(VARIABLES) == {}
    assert READER.read_environment(VARIABLES, keep_blank=True) == {"code": ""}


def test_only_a_variable_of_ours_can_be_misspelt(monkeypatch):
    monkeypatch.setenv("OVEN_ROMO", "1")
    assert READER.read_environment(VARIABLES) == {}
    with pytest.raises(ValueError, match="no setting `OVEN_ROMO`; did you mean `OVEN_ROOM`"):
        READER.read_environment(VARIABLES, is_ours=lambda name: name.startswith("OVEN_"))


@pytest.mark.parametrize("values", [{"lit": "\x1b[2J" * 1000}, {"\x1b[2J" * 1000: 1}])
def test_an_error_is_short_and_printable(values):
    with pytest.raises(ValueError, match="the oven") as caught:
        READER.read(values)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 300


def test_fields_are_checked_and_converted_when_a_group_is_made():
    assert replace(Oven(room="2k"), tray="TOP") == Oven(room=2048, tray="top")
    with pytest.raises(ValueError, match="the oven's setting `tray` must be top or bottom, not 'side'"):
        Oven(tray="side")


def test_a_secret_is_not_quoted():
    with pytest.raises(ValueError, match=r"`code` must be at most four digits$"):
        Oven(code="12345")
