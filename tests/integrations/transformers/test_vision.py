import base64
import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from maskwright.integrations.transformers import TransformersModel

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
    for chat in (first, asking(RED.copy(), "Be brief. What is it?"), follow_up):
        model.logits([model.encode_chat(chat)])
    hook.remove()
    assert passes == [1]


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
