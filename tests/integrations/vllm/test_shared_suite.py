"""The suite of `tests/live`, here so that every run of this folder includes it, on each release of vLLM."""

from tests.live.test_openai_client import *  # noqa: F403
from tests.live.test_thinking import *  # noqa: F403
