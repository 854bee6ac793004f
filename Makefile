# Each target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3

.PHONY: demo test test-slow test-interpreted test-spark lint bench clean

demo: .venv/.installed-demo
	.venv/bin/streamhmm demo $(or $(ARGS),--seconds 60)

test: .venv/.installed-test
	.venv/bin/python -m pytest -n 2 -m "not slow" $(ARGS)

# Kills, heavy brokers and long recordings.
test-slow: .venv/.installed-test .venv-sparkplug/.installed
	.venv/bin/python -m pytest -n 2 -m slow $(ARGS)

# The kernels as plain Python, with bounds checks.
test-interpreted: .venv/.installed-test
	STREAMHMM_INTERPRET=1 .venv/bin/python -m pytest -m interpreted $(or $(ARGS),$$(grep -rl --include="*.py" mark.interpreted tests))

# It needs Java 17 or later.
test-spark: .venv-spark/.installed
	.venv-spark/bin/python -m pytest --confcutdir=tests/spark $(or $(ARGS),tests/spark)

lint: .venv/.installed-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-bench .venv-spark .venv-sparkplug build dist .*_cache

.venv/pyvenv.cfg .venv-bench/pyvenv.cfg .venv-spark/pyvenv.cfg .venv-sparkplug/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/.installed-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	@touch $@

# The peers are large, so they get an environment of their own.
.venv-bench/.installed: pyproject.toml benchmarks/requirements.txt | .venv-bench/pyvenv.cfg
	.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check -e ".[spark,sparkplug]" -r benchmarks/requirements.txt
	@touch $@

# So does PySpark, which wants an older pandas than the other tests use.
.venv-spark/.installed: pyproject.toml | .venv-spark/pyvenv.cfg
	.venv-spark/bin/python -m pip install --quiet --disable-pip-version-check -e ".[spark]" pytest pytest-asyncio
	@touch $@

# And pysparkplug, the tests' edge node, which wants an older paho than streamhmm does.
.venv-sparkplug/.installed: | .venv-sparkplug/pyvenv.cfg
	.venv-sparkplug/bin/python -m pip install --quiet --disable-pip-version-check "pysparkplug>=0.6,<0.7"
	@touch $@
