# Each target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3

.PHONY: demo test lint bench clean

demo: .venv/.installed-demo
	.venv/bin/streamhmm demo $(or $(ARGS),--seconds 60)

test: .venv/.installed-test
	.venv/bin/python -m pytest $(ARGS)

lint: .venv/.installed-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-bench build dist .*_cache

.venv/pyvenv.cfg .venv-bench/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/.installed-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	@touch $@

# The peers are large, so they get an environment of their own.
.venv-bench/.installed: pyproject.toml benchmarks/requirements.txt | .venv-bench/pyvenv.cfg
	.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check -e . -r benchmarks/requirements.txt
	@touch $@
