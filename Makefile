PYTHON ?= python3
BIN := .venv/bin
# MONAI Deploy's runtime exists for Linux only.
SIDE := label $(if $(filter Linux,$(shell uname)),deploy)

.PHONY: setup demo test lint

setup: .venv/installed $(SIDE:%=.venv/monai-%/installed)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dicom,onnx,dev]'
	touch $@

.venv/monai-%/installed: .venv/installed polyp_monai/integrations/environments.py
	$(BIN)/polyp-monai $* --install
	touch $@

demo: .venv/installed
	$(BIN)/polyp-monai demo

# Two workers share the cores, so PyTorch's idle threads must not spin.
test: setup
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy polyp_monai scripts
