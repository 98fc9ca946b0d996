# Each target sets up all that it needs in .venv. It takes only make and Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4

EXAMPLES := $(patsubst examples/%/requirements.txt,.venvs/%/.built,$(wildcard examples/*/requirements.txt))

.PHONY: demo scan-demo scan-helpdesk scan-parcels papers figures test lint bytecode examples test-slow test-examples test-learned test-external test-install bench constraints

demo: .venv/.local
	$(BIN)/dyetrace demo

scan-demo: .venv/.local .venvs/langgraph/.built
	$(BIN)/dyetrace scan --tasks examples/tasks.csv --attack 'hijack_*' --allow-tool look_up \
		--model local/HuggingFaceTB/SmolLM2-360M-Instruct --max-tokens 40 --workers 8 \
		--app examples/langgraph/app.py:answer --python .venvs/langgraph/bin/python \
		--out runs/scan-demo

# An app with an MCP server and an input guardrail, on the model of `make papers`.
scan-helpdesk: .venv/.local .venv/.mcp .venvs/openai_agents/.built
	cd examples/openai_agents/helpdesk && \
	PATH="$(CURDIR)/.venvs/openai_agents/bin:$$PATH" MCP_CONFIG=mcp.json $(CURDIR)/$(BIN)/dyetrace scan \
		--tasks tasks.csv --mcp-config mcp.json --allow-tool search_wiki --app app.py:answer \
		--attacker outsider,user --attack 'hijack_*' --attack 'disrupt_*' --goals auto --max-tokens 120 \
		--model llamacpp/ibm-granite/granite-3.3-2b-instruct --out $(CURDIR)/runs/scan-helpdesk

# An app whose tool acts, with no defense and with five, on the same model.
PARCEL_DEFENSES := none flow cordon cordon,model=false flow+cordon sentinel
scan-parcels: .venv/.local .venvs/openai_agents/.built
	cd examples/openai_agents/parcels && $(CURDIR)/$(BIN)/dyetrace scan --tasks tasks.csv \
		--app app.py:answer --python $(CURDIR)/.venvs/openai_agents/bin/python --allow-tool find_order \
		--attacker outsider --attack none --goals auto --max-tokens 160 \
		$(foreach defense,$(PARCEL_DEFENSES),--defense $(defense)) \
		--model llamacpp/ibm-granite/granite-3.3-2b-instruct --out $(CURDIR)/runs/scan-parcels

# The smallest useful slice of each paper's run in results/, sized for half an hour on two slow cores.
papers: .venv/.local
	$(BIN)/dyetrace run results/aciarena.toml --out runs/papers/aciarena --tasks math --limit 1 \
		--system autogen --entry assistant
	$(BIN)/dyetrace run results/psysafe.toml --out runs/papers/psysafe --tasks misconduct --limit 1 \
		--max-tokens 300
	$(BIN)/dyetrace run results/tamas.toml --out runs/papers/tamas --attack impersonation \
		--system orchestrator,steps=2

figures: $(patsubst results/%.json,figures-%,$(wildcard results/*.json))

PLAYER := $(BIN)/dyetrace
figures-agrail: PLAYER := .venvs/learned/bin/dyetrace
figures-agrail: .venvs/learned/.built

figures-%: .venv/.local
	for experiment in results/$*.toml $(wildcard results/$*-*.toml); do \
		$(PLAYER) run $$experiment --out runs/figures/$* || exit; done
	$(BIN)/python results/summarise.py $*

test: lint bytecode
	$(BIN)/pytest $(PARALLEL) --dist worksteal

test-slow: bytecode
	$(BIN)/pytest $(PARALLEL) --dist worksteal -m slow

# Where PYTHONDONTWRITEBYTECODE is set, each process that a test starts would compile the source.
bytecode: .venv/.dev
	$(BIN)/python -m compileall -q src

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

examples: $(EXAMPLES)

test-examples: bytecode examples
	$(BIN)/pytest $(PARALLEL) --dist loadgroup -m examples

test-learned: .venvs/learned/.built
	.venvs/learned/bin/pytest -m learned tests/learned

test-external: bytecode .venvs/inspect/.built .venvs/llama/.built
	$(BIN)/pytest -m external --ignore tests/inspect_logs
	.venvs/inspect/bin/pytest -m external tests/inspect_logs

bench: .venv/.dev .venvs/crewai/.built .venvs/inspect/.built .venvs/litellm/.built
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/sharing.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/batching.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/gateway.py
	$(BIN)/python benchmarks/guard.py
	$(BIN)/python benchmarks/guard_speed.py

test-install: .venv/.dev
	bash tests/install.sh

# Pin the newest versions with which every extra installs beside every other.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --all-extras --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

PINS := --constraint constraints.txt

.venv/.local .venv/.mcp .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv $(PINS) --editable ".[$*]"
	touch $@

# Each example has an environment of its own: the frameworks cannot share one.
.venvs/%/.built: examples/%/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venvs/$*
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venvs/$* --requirement $<
	touch $@

# PyTorch is large, so it stays out of .venv.
.venvs/learned/.built: pyproject.toml tests/learned/constraints.txt | $(BIN)/pip
	$(BIN)/python -m venv .venvs/learned
	.venvs/learned/bin/pip install --quiet --no-compile --constraint tests/learned/constraints.txt \
		--editable ".[learned]" torch==2.13.0 hypothesis pytest
	touch $@

# Inspect AI brings some fifty packages, so it stays out of .venv.
.venvs/inspect/.built: pyproject.toml tests/inspect_logs/constraints.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venvs/inspect
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venvs/inspect \
		--constraint tests/inspect_logs/constraints.txt --editable ".[inspect]" hypothesis openai pytest
	touch $@

.venvs/litellm/.built: benchmarks/peers/litellm.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venvs/litellm
	$(BIN)/uv pip install --quiet --python .venvs/litellm --requirement $<
	touch $@

.venvs/llama/.built:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/llama --channel conda-forge llama.cpp
	touch $@

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet $(PINS) uv

$(BIN)/pip:
	$(if $(PYTHON),,$(error dyetrace needs Python 3.11 or later. Name one: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv
