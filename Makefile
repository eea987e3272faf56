PYTHON ?= python3
# The newest that every package of the tests has wheels for.
NEWEST_PYTHON ?= 3.14
# The commit that `make bench` compares this checkout with.
AGAINST ?= 55ede0a
# Simulators whose packages can't be installed beside covey's.
APART := pogema citylearn flatland
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
INSTALLED_FROM := pyproject.toml constraints.txt $(wildcard src/covey/nn/kernels/native/*)
# XLA's compiler spends a tenth less time if malloc keeps what it has freed.
MALLOC := glibc.malloc.tcache_count=20000:glibc.malloc.trim_threshold=2000000000
MALLOC := $(MALLOC):glibc.malloc.mmap_threshold=33000000:glibc.malloc.hugetlb=1

.PHONY: demo test test-gpu test-slow test-outside test-lowest test-newest lint docs bench bench-gpu

demo: .venv/.installed
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/covey train maddpg simple_speaker_listener --out $$out && $(BIN)/covey render $$out

test: .venv/.dev-installed
	GLIBC_TUNABLES=$(MALLOC) PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist worksteal

# The tests compare resumed runs bit for bit, and products with numbers worked by hand.
test-gpu: export XLA_FLAGS += --xla_gpu_deterministic_ops=true
test-gpu: export JAX_DEFAULT_MATMUL_PRECISION = highest
test-gpu: .venv/.dev-installed
	$(PIP) -e ".[cuda]"
	COVEY_TEST_PLATFORM=cuda COVEY_FULL_SPEED=1 $(BIN)/pytest -q -n auto --maxprocesses 16 \
		--dist worksteal tests/training/test_resume.py tests/learners

test-slow: .venv/.dev-installed
	COVEY_FULL_SPEED=1 $(BIN)/pytest -v -m slow -n 2 --dist worksteal

test-outside: .venv-outside/.installed $(APART:%=.venv-%/.installed) .venv-citylearn/data
	.venv-outside/bin/python -m pip install --quiet -e .
	COVEY_FULL_SPEED=1 .venv-outside/bin/pytest -v -m outside tests/slow/test_outside.py

test-lowest: .venv-uv/.installed
	.venv-uv/bin/uv venv --quiet --clear --python $(PYTHON) .venv-lowest
	.venv-uv/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		-r pyproject.toml --extra data --extra onnx --extra ray --extra tune --extra video --extra wandb
	.venv-uv/bin/uv pip install --quiet --python .venv-lowest --no-deps -e .
	.venv-lowest/bin/python tests/slow/tour.py

test-newest: .venv-uv/.installed
	.venv-uv/bin/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv-newest
	.venv-uv/bin/uv pip install --quiet --python .venv-newest --upgrade -e ".[dev]"
	.venv-newest/bin/pytest -q -n 2 --dist worksteal

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev-installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

bench: .venv/.dev-installed .venv-benchmarl/.installed .venv-jaxmarl/.installed
	$(BIN)/python benchmarks/speed.py \
		--peer-python .venv-benchmarl/bin/python --jaxmarl-python .venv-jaxmarl/bin/python
	$(BIN)/python benchmarks/against.py $(AGAINST)
	$(BIN)/python benchmarks/breakdown.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/report.py

bench-gpu: .venv/.installed
	$(PIP) -e ".[cuda]"
	$(BIN)/python benchmarks/gpu.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: $(INSTALLED_FROM) | $(BIN)/python
	$(PIP) -e .
	@touch $@

# There are many packages, and uv installs them in a fraction of pip's time.
.venv/.dev-installed: $(INSTALLED_FROM) | $(BIN)/python
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".[dev]"
	@touch $@ .venv/.installed

# This release came with its data sets, which later ones fetch.
.venv-citylearn/data: | .venv-citylearn/.installed
	.venv-citylearn/bin/python -m pip install --quiet --no-deps --target $@ citylearn==2.2b0

.venv-%/.installed: benchmarks/%.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet -r $<
	@touch $@
