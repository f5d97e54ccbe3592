import os
from pathlib import Path

import numpy as np
import pytest

from maskwright.integrations.chat import render_chat

TEXT = {"type": "text", "text": "What is this?"}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"content": [TEXT, {"type": "image_url", "image_url": {"url": "cat.png"}}]}, "image_url"),
        ({"content": [{"type": "input_audio", "input_audio": {}}, TEXT]}, "input_audio"),
        ({"content": [{"text": "What is this?", "video": "cat.mp4"}]}, "video"),
        ({"content": {"type": "file"}}, "file"),
        ({"content": np.zeros((2, 2))}, "ndarray"),
        ({"content": "What is this?", "images": ["cat.png"]}, "images"),
    ],
)
def test_anything_but_text_is_refused_by_its_message(fields, kind):
    with pytest.raises(ValueError, match=f"message 1 of the prompt holds `{kind}`"):
        render_chat(str, [{"role": "system", "content": "Hi."}, {"role": "user", **fields}])


def render(template, content):
    from transformers.utils.chat_template_utils import render_jinja_template

    def apply(chat):
        return render_jinja_template([chat], chat_template=template, bos_token="", eos_token="")[0][0]

    return render_chat(apply, [{"role": "user", "content": content}])


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages[0].content if messages[0].content is string }}",
        "{% for part in messages[0].content if part.type == 'text' %}{{ part.text }}{% endfor %}",
    ],
    ids=["string", "parts"],
)
def test_a_template_gets_the_text_in_the_form_that_it_shows(template):
    assert render(template, TEXT["text"]) == render(template, [TEXT]) == TEXT["text"]


def test_real_templates_show_text_parts_as_they_show_a_string():
    if not (folder := os.environ.get("CHAT_TEMPLATES")):
        pytest.skip("CHAT_TEMPLATES does not name a folder; .ci/chat-templates fetches one")
    paths = [
        path
        for family in ("Qwen-*", "meta-llama*", "*Phi*", "*gemma-?-*")
        for path in Path(folder).glob(family)
    ]
    assert len(paths) > 5
    for path in paths:
        template = path.read_text(encoding="utf-8")
        assert TEXT["text"] in render(template, [TEXT]) == render(template, TEXT["text"]), path.name
