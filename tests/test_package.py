import subprocess
import sys

import pytest

import maskwright as mw


@pytest.mark.parametrize("name", mw.__all__)
def test_every_export_exists(name):
    assert getattr(mw, name).__name__ == name


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Grammer"):
        _ = mw.Grammer


def test_making_masks_imports_no_framework():
    program = """
import sys
from maskwright import *

vocab = Vocabulary.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
Matcher(Grammar.from_json_schema(True), vocab).fill_bitmask(allocate_bitmask(1, vocab.size))
vocab.encode("text")
print(*{"torch", "transformers", "fastapi", "pydantic", "prometheus_client"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.split() == []
