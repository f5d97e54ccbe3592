# Each target makes the virtual environment that it needs. They take Python 3.10 or later and a C++20 compiler.
PYTHON ?= python3
TORCH ?= torch==2.13.0
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
PIP_FLAGS ?=
PYTEST_FLAGS ?=

BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard native/*/*.?pp)
INSTALL := -m pip install -qq --disable-pip-version-check
DEV := .venv/bin

.PHONY: demo test lint format clean

demo: .venv-demo/installed
	@.venv-demo/bin/maskwright generate --model $(MODEL) --json-schema examples/review.schema.json \
		"Describe this review in JSON: 'I love this kettle. It boils in a minute and never drips. Five stars!'"

test: .venv/installed
	folder=$${CHAT_TEMPLATES:-$$(.ci/chat-templates)} && CHAT_TEMPLATES=$$folder $(DEV)/python -m pytest $(PYTEST_FLAGS)

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports --no-cache
	git ls-files -z '*.cpp' '*.hpp' | xargs -0 $(DEV)/clang-format --dry-run --Werror

format: .venv/installed
	$(DEV)/ruff format .
	git ls-files -z '*.cpp' '*.hpp' | xargs -0 $(DEV)/clang-format -i

clean:
	rm -rf .venv .venv-demo build dist

# Set-up writes only to stderr, so that the demo's stdout is the model's JSON and nothing else.
.venv-demo/installed: $(BUILD_INPUTS)
	@echo "Installing into .venv-demo; the first time takes a few minutes." >&2
	@$(PYTHON) -m venv .venv-demo >&2
	@.venv-demo/bin/python $(INSTALL) $(PIP_FLAGS) '$(TORCH)' --editable '.[transformers]' >&2
	@touch $@

# Tests read a vocabulary from llama-models and compare with xgrammar and outlines. None needs its large dependencies.
.venv/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv
	$(DEV)/python $(INSTALL) $(PIP_FLAGS) '$(TORCH)' --editable '.[serve,test,test-server,lint]'
	$(DEV)/python $(INSTALL) --no-deps llama-models xgrammar==0.2.9 apache-tvm-ffi \
		outlines==1.3.3 cloudpickle diskcache genson
	touch $@
