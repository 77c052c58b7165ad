# Each target makes .venv if it is missing.
PYTHON ?= python3
BIN := .venv/bin
# The versions that development and CI use. The package itself accepts torch 2.11 and later.
TORCH := torch==2.14.1 torchvision==0.29.1

.PHONY: setup demo test lint wheel-check

setup: .venv/.with-extras

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: setup
	$(BIN)/python .ci/check_wheel.py $(TORCH)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install $(TORCH) -e .
	touch $@

.venv/.with-extras: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install $(TORCH) -e '.[concepts,dev,heic,private,ray,s3,serve]'
	touch $@ .venv/.installed
