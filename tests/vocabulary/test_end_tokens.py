"""SmolLM2's tokenizer, set up as those of chat models whose turns do not end with the `eos_token`."""

import json
import shutil

import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

import maskwright as mw
from maskwright.integrations.transformers import LogitsProcessor, TransformersModel

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "example/chat-model"
COMMIT = "0" * 40
END_OF_TEXT, END_OF_TURN, OTHER_END = 0, 2, 3
TURNS = "{% for message in messages %}{{ message.content }}ENDING{% endfor %}"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    AutoTokenizer.from_pretrained(SMOL, eos_token="<|endoftext|>", chat_template=None).save_pretrained(folder)
    config = GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=END_OF_TEXT)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    (folder / "generation_config.json").unlink()
    return folder


@pytest.fixture
def snapshot(saved, tmp_path, monkeypatch):
    """The folder of `NAME` in a cache of the hub, which is offline. It has no generation config."""
    repository = tmp_path / "models--example--chat-model"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return shutil.copytree(saved, repository / "snapshots" / COMMIT)


def configure(folder, *ends):
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))


def test_offline_an_uncached_generation_config_is_an_error(snapshot):
    for load in (mw.Vocabulary.from_pretrained, TransformersModel.from_pretrained):
        with pytest.raises(FileNotFoundError, match=r"generation_config\.json .* is not cached"):
            load(NAME)
    assert mw.Vocabulary.from_pretrained(NAME, eos_token_ids=[OTHER_END]).eos_token_ids == (OTHER_END,)
    configure(snapshot, END_OF_TURN)
    assert mw.Vocabulary.from_pretrained(NAME).eos_token_ids == (END_OF_TEXT, END_OF_TURN)


def test_offline_a_generation_config_that_is_known_not_to_exist_is_no_error(snapshot):
    absent = snapshot.parent.parent / ".no_exist" / COMMIT
    absent.mkdir(parents=True)
    (absent / "generation_config.json").touch()
    (snapshot / "config.json").write_text(json.dumps({"text_config": {"eos_token_id": END_OF_TURN}}))
    assert mw.Vocabulary.from_pretrained(NAME).eos_token_ids == (END_OF_TEXT, END_OF_TURN)


@pytest.mark.parametrize("source", ["hub", "folder"])
def test_a_processor_with_only_a_tokenizer_allows_the_generation_configs_end_tokens(snapshot, source):
    import torch

    configure(snapshot, END_OF_TURN, OTHER_END)
    tokenizer = AutoTokenizer.from_pretrained(NAME if source == "hub" else snapshot)
    processor = LogitsProcessor(mw.Grammar.from_regex(""), tokenizer)
    scores = processor(torch.tensor([[9]]), torch.zeros(1, 20))
    assert scores[0].isfinite().nonzero().flatten().tolist() == [END_OF_TEXT, END_OF_TURN, OTHER_END]


@pytest.mark.parametrize(
    ("ending", "configured", "others"),
    [
        ("<|im_end|>\n", [], [END_OF_TURN]),
        ("\n<|im_end|>\n{{ eos_token }}", [END_OF_TEXT], [END_OF_TURN]),
        ("{{ eos_token }}", [], []),
        ("<|im_end|>", [OTHER_END], [OTHER_END]),
        ("<|im_end|>answer<|im_start|>", [], []),
        ("{{ raise_exception('only tools') }}", [], []),
    ],
)
def test_the_chat_template_names_the_end_of_a_turn(snapshot, ending, configured, others):
    configure(snapshot, *configured)
    tokenizer = AutoTokenizer.from_pretrained(snapshot, chat_template=TURNS.replace("ENDING", ending))
    model = TransformersModel(AutoModelForCausalLM.from_pretrained(snapshot), tokenizer)
    for vocab in (mw.Vocabulary.from_tokenizer(tokenizer), model.vocab):
        assert vocab.eos_token_ids == (END_OF_TEXT, *others)


def test_offline_a_tokenizer_is_refused_only_if_nothing_says_how_its_turns_end(snapshot):
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    assert mw.Vocabulary.from_tokenizer(tokenizer).eos_token_ids == (END_OF_TEXT,)
    tokenizer.chat_template = TURNS.replace("ENDING", "<|im_end|>")
    assert mw.Vocabulary.from_tokenizer(tokenizer).eos_token_ids == (END_OF_TEXT, END_OF_TURN)
    tokenizer.chat_template = TURNS.replace("ENDING", "")
    with pytest.raises(FileNotFoundError, match="is not cached"):
        mw.Vocabulary.from_tokenizer(tokenizer)
