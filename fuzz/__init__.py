"""Fuzzers for the core, the parsers and the loader. `docs/limits.md` says how to run them."""
