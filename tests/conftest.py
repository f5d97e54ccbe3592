"""Real vocabularies and a real model, each loaded once."""

import os
from importlib.metadata import distribution
from pathlib import Path

import pytest

import maskwright as mw

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def byte_vocab():
    """Token `n` is byte `n`, and 256 is the end token."""
    return mw.Vocabulary([bytes([byte]) for byte in range(256)] + [None], eos_token_ids=[256])


@pytest.fixture(scope="session")
def smol_vocab():
    return mw.Vocabulary.from_pretrained(SMOL)


@pytest.fixture(scope="session")
def llama_vocab():
    from benchmarks.llama import load_vocabulary

    return load_vocabulary()


@pytest.fixture(scope="session")
def mistral_files():
    """The folder of Mistral's SentencePiece and Tekken tokenizers."""
    return Path(distribution("mistral-common").locate_file("mistral_common/data"))


@pytest.fixture(scope="session")
def smol_model():
    """`(model, tokenizer)`."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32).eval()
    return model, AutoTokenizer.from_pretrained(SMOL)


@pytest.fixture(scope="session")
def shared_dir():
    """Other people's corpora and cases, which are not part of the project."""
    folder = os.environ.get("MASKWRIGHT_SHARED")
    if not folder:
        pytest.skip("MASKWRIGHT_SHARED does not name a folder of corpora")
    return Path(folder)
