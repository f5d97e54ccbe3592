"""Each case runs in a process of its own, since pytest puts handlers on the root logger."""

import subprocess
import sys

import pytest

RAISED = "logging.basicConfig(stream=sys.stdout); root.setLevel('ERROR'); root.handlers[0].setLevel('ERROR')"
VLLM = "logging.getLogger('vllm').addHandler(logging.StreamHandler(sys.stdout))"


@pytest.mark.parametrize(
    ("host", "out", "err"),
    [
        ("", "", "seen"),
        ("root.setLevel('ERROR')", "", "seen"),
        (RAISED, "", "seen"),
        (f"{RAISED}; {VLLM}", "seen", ""),
        ("logging.config.dictConfig({'version': 1})", "", "seen"),
        ("logging.disable()", "", "seen"),
        ("root.addHandler(logging.NullHandler())", "", "seen"),
        (
            "logging.basicConfig(stream=sys.stdout, format='%(name)s %(funcName)s')",
            "maskwright.guard <module>",
            "",
        ),
        ("logging.getLogger('maskwright.guard').setLevel('ERROR')", "", ""),
        ("logging.getLogger('maskwright').setLevel('ERROR')", "", ""),
    ],
)
def test_a_line_is_seen_once_unless_the_operator_silences_our_own_logger(host, out, err):
    program = f"""
import logging.config, sys
from maskwright.logs import OperatorLog
log, root = OperatorLog("maskwright.guard"), logging.getLogger()
{host}
log.warning("%s", "seen")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr.strip()) == (out, err)


def test_a_disk_cache_that_cannot_save_is_heard_where_the_root_logger_is_at_error(tmp_path):
    program = f"""
import logging, pathlib, sys
import maskwright as mw
root, folder = logging.getLogger(), pathlib.Path(sys.argv[1])
{RAISED}; {VLLM}
mw.configure_cache(directory=folder)
(folder / "maskwright.ledger").unlink(missing_ok=True)
(folder / "maskwright.ledger").mkdir()
mw.Grammar.from_regex("[a-z]+")
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    )
    assert "Not saving grammars" in done.stdout
