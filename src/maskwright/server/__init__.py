"""`maskwright serve`: a small OpenAI-compatible server on the decoder. It needs the `serve` extra."""
