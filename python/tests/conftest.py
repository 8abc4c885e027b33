import os
import shutil

import pytest
from hypothesis import settings

import rsmtune as rt
from support import fits_in_this_process

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    needs = {
        "realdata": (os.environ.get("RSMTUNE_DATA"), "RSMTUNE_DATA names no data folder"),
        "r": (shutil.which("Rscript"), "R is not installed"),
        "office": (shutil.which("soffice"), "LibreOffice is not installed"),
        "browser": (shutil.which("chromium"), "Chromium is not installed"),
    }
    for marker, (present, reason) in needs.items():
        if item.get_closest_marker(marker) and not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def policies():
    return rt.simulate_portfolio(6000, seed=1).drop(columns="TrueFrequency")


@pytest.fixture
def in_this_process():
    with fits_in_this_process():
        yield
