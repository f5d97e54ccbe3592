from pathlib import Path

import pytest

from maskwright.cli.main import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs `maskwright check` among the given files. Returns the status, and stdout followed by stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=None, text=None):
        files = dict(files or {})
        if text is not None:
            files["text"] = text
            arguments = (*arguments, "text")
        for name, contents in files.items():
            Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        status = main(["check", *arguments])
        return status, "".join(capsys.readouterr())

    return run
