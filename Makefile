# Each target makes .venv if it is missing.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# The versions that development and CI use, on every system. `make lock` renews them.
LOCK := --constraint "$(CURDIR)/constraints.txt"
INSTALL := $(BIN)/python -m pip install $(LOCK)
METADATA := pyproject.toml constraints.txt src/veilcap/__init__.py
EXTRAS := dev,formats,ocr,private,ray,s3,torch,video
PACKAGES := age chromium firefox-esr iproute2 libimage-exiftool-perl openssl strace \
	webkit2gtk-driver xvfb

.PHONY: setup tools system-packages demo test lint docs wheel-check lock

setup: .venv/.with-extras

# The programs that some tests need. Without them, those tests are skipped.
tools: system-packages .tools/bin/llama-server

# For Debian, as root.
system-packages:
	dpkg --status $(PACKAGES) >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(PACKAGES); }

.tools/bin/llama-server:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge \
		geckodriver 'llama.cpp=*=cpu*' nginx 'seaweedfs>=4.18'

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, in build/site. Any warning fails it, and a broken link or anchor is one.
docs: setup
	mkdir -p build
	$(BIN)/typer veilcap.cli.app utils docs --name veilcap --output build/commands.md
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

wheel-check: setup
	$(BIN)/python .ci/check_wheel.py $(LOCK)

lock: setup
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--python-version 3.11 $(UPGRADE) pyproject.toml --output-file constraints.txt

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: $(METADATA) | .venv/pyvenv.cfg
	$(INSTALL) -e .
	touch $@

# On Linux, PyPI's torch brings gigabytes of CUDA libraries. With no GPU, its makers' own is taken.
.venv/.with-extras: $(METADATA) | .venv/pyvenv.cfg
	[ "$$(uname)" != Linux ] || command -v nvidia-smi >/dev/null || \
		$(INSTALL) --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu \
		torch torchvision || echo "torch's CPU build is out of reach, so the larger one is used."
	$(INSTALL) -e '.[$(EXTRAS)]'
	touch $@ .venv/.installed
