PYTHON ?= python3
BIN := .venv/bin
REGRESS := $(BIN)/regress
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test bench coverage docs constraints check-python

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
		echo "regress needs Python 3.15 or later, and '$(PYTHON)' is $$($(PYTHON) --version 2>&1)." >&2; \
		echo "Name the interpreter, as in: make PYTHON=python3.15 $(MAKECMDGOALS)" >&2; exit 1; }

.venv/.installed: pyproject.toml constraints.txt
	@$(MAKE) --no-print-directory check-python MAKECMDGOALS='$(MAKECMDGOALS)'
	$(PYTHON) -m venv --clear .venv
	$(INSTALL) '.[dev]'
	$(BIN)/python -m compileall -q regress_cli
	touch $@

demo: .venv/.installed
	$(REGRESS) describe sample_data/grunfeld.csv
	$(REGRESS) ols 'log(wage) ~ educ + exper + region' sample_data/wages.csv --cluster worker
	$(REGRESS) wls 'fund ~ stocks + bonds' sample_data/fund.csv --time date --halflife 15
	$(REGRESS) gls 'foodexp ~ income' sample_data/engel.csv
	$(REGRESS) sur 'oil_a ~ energy' 'car_a ~ auto' 'chip_a ~ tech' sample_data/stocks.csv
	$(REGRESS) iv 'log(wage) ~ exper + [educ ~ near_college + parent_educ]' sample_data/wages.csv --cluster worker
	$(REGRESS) fmb 'invest ~ value + capital' sample_data/grunfeld.csv --time year
	$(REGRESS) logit 'wage > 25 ~ educ + exper' sample_data/wages.csv --cluster worker --margins educ
	$(REGRESS) probit 'wage > 25 ~ educ + exper' sample_data/wages.csv --cluster worker
	$(REGRESS) poisson 'wage ~ educ + exper | year' sample_data/wages.csv --cluster worker
	$(REGRESS) compare 'invest ~ value' 'invest ~ value + capital' sample_data/grunfeld.csv --stars
	$(REGRESS) ols 'foodexp ~ income' sample_data/engel.csv -f json \
		| $(REGRESS) predict - sample_data/engel.csv -f table | head -n 7

test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

bench: .venv/.installed
	$(INSTALL) '.[dev,bench]'
	$(BIN)/python -m compileall -q regress_cli
	$(BIN)/python -m benchmarks $(ARGS)

coverage: .venv/.installed
	$(BIN)/python -m benchmarks.coverage $(ARGS)

docs: .venv/.installed
	$(BIN)/python docs/generate.py

# Pins the latest release of every library, resolved in an empty environment.
constraints: check-python
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/python -m pip install --quiet --only-final :all: '.[dev,bench]'
	build/constraints/bin/python -m pip list --format freeze --exclude pip --exclude regress-cli \
		> constraints.txt
	rm -rf build/constraints
