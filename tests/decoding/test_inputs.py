import enum
from typing import Literal

import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, wishful_model
from maskwright.cli.main import main
from maskwright.decoding.inputs import Placement, model_of
from tests.conftest import SMOL


def test_a_named_model_is_loaded_in_the_dtype_and_on_the_device():
    import torch

    for dtype in ("bfloat16", torch.bfloat16):
        loaded = model_of(SMOL, Placement("cpu", dtype)).model
        assert (loaded.dtype, loaded.device.type) == (torch.bfloat16, "cpu")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("never/loaded", {"dtype": "int3"}, "dtype must be one of"),
        ("never/loaded", {"device": "abacus"}, "cannot use the device 'abacus'"),
        ("never/loaded", {"device": "cuda:99"}, "cannot use the device 'cuda:99'"),
        ("never/loaded", {"gpu_layers": 3}, "gpu_layers cannot apply"),
        ("never.gguf", {"dtype": "float16"}, "dtype cannot apply"),
    ],
)
def test_a_wrong_placement_is_refused_before_loading(name, options, message, capsys):
    for call, prompt in ((mw.generate, "?"), (mw.generate_many, ["?"]), (mw.classify, "?")):
        with pytest.raises(ValueError, match=message):
            call(name, prompt, ["a", "b"], **options)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main(["generate", "--model", name, *flags, "--choice", "a", "?"]) == 2
    assert message in capsys.readouterr().err


def test_a_loaded_model_takes_no_placement(byte_vocab):
    with pytest.raises(ValueError, match="loaded already"):
        mw.generate(wishful_model(byte_vocab, "a"), PROMPT, ["a"], device="cpu")


@pytest.mark.parametrize("prompts", [["a", "b"], ("a",), [[1, 2]], [[{"role": "user", "content": "a"}]]])
def test_a_list_of_prompts_is_pointed_to_generate_many(prompts, byte_vocab):
    with pytest.raises(TypeError, match="use generate_many"):
        mw.generate("never loaded", prompts, int)
    with pytest.raises(TypeError, match="use generate_many"):
        mw.generate(wishful_model(byte_vocab), iter(prompts), int)


def test_an_enum_or_a_literal_gives_classify_its_labels_and_its_keys(byte_vocab):
    way = enum.Enum("Way", ["up", "down"])
    assert list(mw.classify(wishful_model(byte_vocab, "down"), PROMPT, way)) == [way.down, way.up]
    assert list(mw.classify(wishful_model(byte_vocab, "2"), PROMPT, Literal[1, 2])) == [2, 1]
