PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench pictures

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip compiles no bytecode for an editable install, and where Python keeps none, each start would take half a second more.
.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q recon
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q recon
	touch $@

demo: .venv/has-base
	$(BIN)/python tools/demo.py

test: .venv/has-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench IMAGES=folder measures on your own pictures.
PICTURES = $(if $(IMAGES),"$(IMAGES)")
bench: .venv/has-bench $(if $(IMAGES),,out/wallpapers)
	$(BIN)/python benchmarks/quality.py $(PICTURES)
	$(BIN)/python benchmarks/holes.py $(PICTURES)
	$(BIN)/python benchmarks/dust.py $(PICTURES)
	$(BIN)/python benchmarks/stacks.py $(PICTURES)
	$(BIN)/python benchmarks/parts.py
	$(BIN)/python benchmarks/speed.py $(PICTURES)
	$(BIN)/python benchmarks/solver.py
	$(BIN)/python benchmarks/kernels.py

out/wallpapers:
	mkdir -p out && cd out && apt-get download plasma-workspace-wallpapers && dpkg -x plasma-workspace-wallpapers_*.deb wallpapers

pictures: demo
	cp out/demo.png out/jobs.png docs/images/
	$(BIN)/python tools/make_pictures.py
	for script in $(filter-out %/setting.py %/recipe_inputs.py,$(wildcard examples/*.py)); do $(BIN)/python $$script docs/images || exit; done
