PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bounds lint

demo: .venv/installed
	$(BIN)/spixgraph demo

# Two processes of one thread each take half as long as one process of two.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(TESTS)

# Numba's cache does not tell checked code from unchecked, so this gets an empty one. Training adds time and no kernel.
bounds: .venv/installed
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" \
	    $(BIN)/pytest --every-kernel -m "not hub" --ignore tests/training --ignore tests/test_examples.py \
	    --ignore tests/test_docs.py --ignore tests/datasets/test_durability.py --ignore tests/stress/test_processes.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[bio,coco,geo,multicut,ray,test,lint]"
	touch $@
