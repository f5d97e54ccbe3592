"""A disk cache serves an entry only to the code that compiled it."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import maskwright
from maskwright import _core

PACKAGE = Path(maskwright.__file__).parent
# An editable install would otherwise find the package where it was built from.
COMPILE = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in type(finder).__module__]
import maskwright as mw, maskwright.cache
{before}
mw.configure_cache(directory="cache", min_free_bytes=0)
mw.Grammar.from_choice(["a"])
print(mw.cache_stats()["disk"]["hits"])
"""


@pytest.fixture
def is_hit(tmp_path):
    """Compiles in a new process, with a copy of the package in `tmp_path`."""
    shutil.copytree(PACKAGE, tmp_path / "maskwright")
    shutil.copy(_core.__file__, tmp_path / "maskwright")

    def run(before=""):
        command = [sys.executable, "-c", COMPILE.format(before=before)]
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "1\n"

    return run


def test_a_change_to_the_code_or_to_a_library_is_a_miss(is_hit, tmp_path):
    assert [is_hit(), is_hit()] == [False, True]
    for name in ("frontends/choice.py", Path(_core.__file__).name):
        with open(tmp_path / "maskwright" / name, "ab") as file:
            file.write(b"\n")
        assert not is_hit()
    (tmp_path / "regex-1.dist-info").mkdir()
    (tmp_path / "regex-1.dist-info/METADATA").write_text("Name: regex\nVersion: 1\n")
    assert [is_hit(), is_hit()] == [False, True]


def test_a_process_that_outlives_an_upgrade_writes_nothing_that_the_new_code_reads(is_hit):
    is_hit("import shutil; shutil.move('maskwright', 'old'); shutil.copytree('old', 'maskwright')")
    assert not is_hit()


def test_every_library_that_the_compiler_imports_is_listed():
    from maskwright.compiler.identity import LIBRARIES

    imported = set()
    for folder in ("compiler", "frontends", "ir"):
        for path in (PACKAGE / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    imported.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module)
    libraries = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {"maskwright"}
    assert libraries <= set(LIBRARIES)
