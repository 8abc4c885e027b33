# Environments live outside the checkout, where R's build cannot pick them up.
ENVS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rsmtune/envs
PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
export RSMTUNE_DATA ?= $(abspath $(wildcard ../shared/data))

R_PACKAGES = r-base=4.5 r-reticulate r-tidymodels r-catboost r-testthat r-lintr r-roxygen2 \
	r-mass r-remotes r-plotly r-knitr r-rmarkdown r-jsonlite r-glmnet r-butcher r-foreach pandoc
# These are plain R code, which conda-forge has packaged only for an older R.
R_UNSOLVED = r-rsm r-estimability r-stacks
# An environment is named after what it holds, so a change of needs makes a new one.
STAMP := $(firstword $(shell (cat pyproject.toml constraints.txt; echo $(R_PACKAGES) $(R_UNSOLVED)) | cksum))
DEMO = $(ENVS)/demo-$(STAMP)
FULL = $(ENVS)/full-$(STAMP)
FLOORS = $(ENVS)/floors
TEST_TOOLS = beautifulsoup4 duckdb hypothesis openpyxl polars pytest pytest-xdist
IN_FULL = PATH="$(FULL)/bin:$$PATH" PYTHONPATH="$(CURDIR)/python" \
	RETICULATE_PYTHON="$(FULL)/bin/python" LC_ALL=C.UTF-8
NO_CONDA = R comes from conda-forge. Install micromamba (https://mamba.readthedocs.io), mamba or \
	conda, and run this again
CREATE = $(or $(CONDA),$(error $(NO_CONDA))) create -y -q --override-channels -c conda-forge -p

# Installs the dependencies alone: the code itself always runs from this checkout.
define install
$(1)/bin/python -m pip install -q -c constraints.txt ".$(2)"
$(1)/bin/python -m pip uninstall -q -y rsmtune
rm -rf build python/rsmtune.egg-info
touch $(1)/ready
endef

.PHONY: demo test lint test-python test-r test-install test-floors programs man vignettes reference shell

demo: $(DEMO)/ready
	PYTHONPATH="$(CURDIR)/python" $(DEMO)/bin/python -m rsmtune demo

test: lint test-python test-r

lint: $(FULL)/ready
	$(IN_FULL) sh -ec 'ruff check .; ruff format --check .; mypy; lint-imports'

# The report is tested in Chromium and the workbook in LibreOffice, which conda-forge lacks. Without
# them, one test each is skipped.
programs:
	@(command -v chromium && command -v soffice) >/dev/null || [ "$$(id -u)" != 0 ] || \
		! command -v apt-get >/dev/null || (apt-get update -qq && \
		apt-get install -qq -y --no-install-recommends chromium libreoffice-calc >/dev/null)

test-python: $(FULL)/ready programs
	$(IN_FULL) pytest -q -n 2 --dist loadfile

test-r: $(FULL)/ready
	$(IN_FULL) sh .ci/check-r

test-install:
	CONDA="$(or $(CONDA),$(error $(NO_CONDA)))" sh .ci/check-install

# The oldest Python and the oldest version of each dependency that pyproject.toml allows.
test-floors:
	rm -rf $(FLOORS)
	$(CREATE) $(FLOORS) python=3.11 pip
	sed -nE '/^dependencies/,/^]/s/^ *"([^>]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml >$(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install -q -r $(FLOORS)/floors.txt optuna==4.0.0 $(TEST_TOOLS)
	PYTHONPATH="$(CURDIR)/python" $(FLOORS)/bin/python -m pytest -q -n 2 --dist loadfile python/tests \
		-m 'not r and not browser and not office' -k 'not ray'

man: $(FULL)/ready
	./configure
	$(IN_FULL) Rscript -e 'roxygen2::roxygenise(load_code = "source")'

# Neither `R CMD INSTALL` nor `install_git()` builds vignettes, so the built ones are kept in inst/doc.
vignettes: $(FULL)/ready
	$(IN_FULL) sh .ci/build-vignettes

reference: $(FULL)/ready
	$(IN_FULL) sh -ec 'for name in rsm analyses models; do Rscript shared-tests/scripts/$$name.R; done'

shell: $(FULL)/ready
	$(IN_FULL) $${SHELL:-sh}

$(DEMO)/ready:
	$(PYTHON) -m venv --clear $(DEMO)
	$(call install,$(DEMO))

$(FULL)/ready:
	rm -rf $(FULL)
	$(CREATE) $(FULL) python=3.12 pip rpy2 $(R_PACKAGES)
	$(CONDA) install -y -q --override-channels -c conda-forge --no-deps -p $(FULL) $(R_UNSOLVED)
	$(call install,$(FULL),[dev])
