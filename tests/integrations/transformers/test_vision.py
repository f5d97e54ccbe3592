import base64
import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import maskwright as mw
from maskwright.cli import prompting
from maskwright.cli.main import main
from maskwright.integrations.transformers import TransformersModel
from tests.server.conftest import serving

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
RED, BLUE = (Image.new("RGB", (24, 16), colour) for colour in ("red", "blue"))
TEXT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def asking(*parts):
    content = [part if isinstance(part, str) else {"type": "image", "image": part} for part in parts]
    return [{"role": "user", "content": content}]


def data_url(image):
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def tiny_model(text_type="llama", **text):
    """Random weights behind SmolVLM's own processor, which here makes four tokens of an image."""
    processor = transformers.AutoProcessor.from_pretrained(SMOL_VLM, image_seq_len=4)
    processor.image_processor.size = processor.image_processor.max_image_size = {"longest_edge": 32}
    config = transformers.Idefics3Config(
        vision_config={**TEXT, "image_size": 32, "patch_size": 8, "initializer_range": 0.3},
        text_config={**TEXT, "model_type": text_type, "vocab_size": 49280, "num_key_value_heads": 1, **text},
        image_token_id=processor.image_token_id,
        scale_factor=2,
    )
    config.initializer_range = config.text_config.initializer_range = 0.3
    torch.manual_seed(0)
    return TransformersModel(
        transformers.Idefics3ForConditionalGeneration(config).eval(), processor
    ), processor


@pytest.fixture(scope="module", params=["llama", "lfm2"])
def tiny(request):
    layers = {"layer_types": ["conv", "full_attention"]} if request.param == "lfm2" else {}
    return tiny_model(request.param, **layers)


def test_prompts_that_differ_only_in_their_images_share_passes_and_are_never_confused(tiny):
    model, processor = tiny

    def expected(parts, more):
        pictures = [part for part in parts if not isinstance(part, str)]
        text = processor.apply_chat_template(
            [
                {
                    "role": "user",
                    "content": [
                        {"type": "text", "text": each} if isinstance(each, str) else {"type": "image"}
                        for each in parts
                    ],
                }
            ],
            add_generation_prompt=True,
        )
        inputs = processor(text=[text], images=[pictures] if pictures else None, return_tensors="pt")
        ids = torch.tensor([inputs["input_ids"][0].tolist() + more])
        with torch.inference_mode():
            return model.model(input_ids=ids, pixel_values=inputs.get("pixel_values")).logits[0, -1]

    prompts = [(RED, "Hi"), (BLUE, "Hi"), (RED, "a", BLUE), (RED, "a", RED), (RED, "b", BLUE), ("Hi " * 20,)]
    encoded = [model.encode_chat(asking(*parts)) for parts in prompts]
    assert encoded[0] == encoded[1]
    for chosen, more in [
        ([0], []),
        ([1], []),
        (range(6), []),
        (range(6), [7]),
        (range(6), [8, 9]),
        ([3], []),
    ]:
        logits = model.logits([encoded[index] + more for index in chosen])
        wanted = torch.stack([expected(prompts[index], more) for index in chosen])
        np.testing.assert_allclose(logits, wanted, atol=5e-4)
    assert not np.allclose(*model.logits(encoded[:2]), atol=1e-2)


def test_an_image_is_read_once_for_several_prompts_about_it(tiny):
    model, passes = tiny[0], []
    model.logits([[1]])
    hook = model.model.model.vision_model.register_forward_hook(lambda *_: passes.append(1))
    first = asking(RED, "What is it?")
    follow_up = [*first, {"role": "assistant", "content": "Red."}, {"role": "user", "content": "Sure?"}]
    for prompt in [model.encode_chat(chat) for chat in (first, asking(RED.copy(), "Be brief."), follow_up)]:
        model.logits([prompt])
        model.logits([[1]])
    assert passes == [1]
    del prompt
    model.logits([model.encode_chat(first)])
    hook.remove()
    assert passes == [1, 1], "it is forgotten with the last prompt that holds it"


def test_every_way_to_give_an_image_gives_the_same_logits(tiny, tmp_path):
    model, path = tiny[0], tmp_path / "red.png"
    RED.save(path)
    parts = [
        RED,
        {"type": "image", "path": path},
        {"type": "image", "url": str(path)},
        {"type": "image", "image": path.read_bytes()},
        {"type": "image_url", "image_url": {"url": data_url(RED), "detail": "auto"}},
        {"type": "input_image", "image_url": data_url(RED)},
    ]
    logits = model.logits([model.encode_chat([{"role": "user", "content": [part, "Hi"]}]) for part in parts])
    np.testing.assert_allclose(logits, logits[[0] * len(parts)], atol=1e-4)


def test_an_image_that_the_model_would_not_see_is_an_error(tiny, monkeypatch):
    model, processor = tiny
    with pytest.raises(ValueError, match="processor refused"):
        model.encode_chat(asking(RED, "and <image>"))
    with pytest.raises(ValueError, match="were changed"):
        model.logits([[5, *model.encode_chat(asking(BLUE, "Hi"))]])
    only_last = "{% for part in messages[-1].content %}{{ part.text or '<image>' }}{% endfor %}:"
    monkeypatch.setattr(processor, "chat_template", only_last)
    with pytest.raises(ValueError, match="leaves out the image in message 0"):
        model.encode_chat(asking(RED, "Hi") + asking(BLUE, "Hi"))


QUESTION = "What color is the image? Answer in one word."


@pytest.fixture(scope="module")
def smol_vlm():
    """It gets each image as one tile of 256 pixels, and not as 17 of 512, which would take a minute."""
    model = TransformersModel.from_pretrained(SMOL_VLM)
    processor = transformers.AutoProcessor.from_pretrained(SMOL_VLM, image_seq_len=16)
    processor.image_processor.size = processor.image_processor.max_image_size = {"longest_edge": 256}
    return TransformersModel(model.model, processor)


def test_a_red_and_a_blue_picture_get_different_answers(smol_vlm):
    prompts = [asking(image, QUESTION) for image in (RED, BLUE)]
    answers = mw.generate_many(
        smol_vlm, prompts, mw.Grammar.from_regex(" [A-Z][a-z]{2,3}"), instruction=False, think=False
    )
    assert [answer.value for answer in answers] == [" Red", " Blue"]


def test_batch_shows_the_model_a_column_of_files(smol_vlm, tmp_path, monkeypatch):
    monkeypatch.setattr(prompting, "load_model", lambda args: smol_vlm)
    RED.save(tmp_path / "a.png")
    BLUE.save(tmp_path / "b.jpg")
    (tmp_path / "in.csv").write_text("id,photo\n1,a.png\n2,b.jpg\n3,\n4,gone.png\n5,in.csv\n")
    files = ["--input", str(tmp_path / "in.csv"), "--output", str(tmp_path / "out.csv")]
    arguments = ["--image-column", "photo", "--regex", " (Red|Blue)", "--no-instruction", "--no-think"]
    assert main(["batch", *files, *arguments, QUESTION]) == 1
    rows = list(csv.DictReader(Path(files[-1]).read_text(encoding="utf-8-sig").splitlines()))
    assert [row["value"] for row in rows] == [" Red", " Blue", "", "", ""]
    for row, message in zip(rows[2:], ("names no image", "gone.png", "is damaged"), strict=True):
        assert message in row["error"]


def test_the_server_takes_data_urls_and_reads_nothing_else(smol_vlm, tmp_path):
    BLUE.save(path := tmp_path / "blue.png")

    def chat(url, count=1, role="user"):
        parts = [{"type": "image_url", "image_url": {"url": url}}] * count
        messages = [{"role": role, "content": [*parts, {"type": "text", "text": QUESTION}]}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 2}
        return server.http.post("/v1/chat/completions", json=body)

    def respond(url):
        parts = [
            {"type": "input_image", "image_url": url},
            {"type": "input_text", "text": QUESTION},
        ]
        body = {"input": [{"role": "user", "content": parts}], "temperature": 0, "max_output_tokens": 2}
        return server.http.post("/v1/responses", json=body)

    with serving(smol_vlm) as server:
        assert "Red" in chat(data_url(RED)).json()["choices"][0]["message"]["content"]
        assert "Blue" in respond(data_url(BLUE)).json()["output"][0]["content"][0]["text"]
        own_page = "http://{}:{}/playground".format(*server.address)
        for reply, message in [
            (chat(str(path)), "`messages.0.content.0.image_url.url` must start like data:"),
            (chat(own_page), "fetches nothing"),
            (respond(str(path)), "`input.0.content.0.image_url` must start like data:"),
            (chat("data:image/png;base64,AAAA"), "is damaged"),
            (chat(data_url(RED), count=9), "at most 8 images"),
            (chat(data_url(RED), role="system"), "only a user's message"),
        ]:
            assert reply.status_code == 400
            assert message in reply.json()["error"]["message"]
