"""Helpers that several test files share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLAIMS = {"target": "ClaimNb", "exposure": "Exposure", "progress": False}


def shared_cases(name):
    """Parametrise a test with the `case` and `tolerance` of a file in shared-tests."""
    stored = json.loads((ROOT / "shared-tests" / "cases" / f"{name}.json").read_text())
    cases = [
        pytest.param(case, stored["tolerance"], id=key) for key, case in stored["cases"].items()
    ]
    return pytest.mark.parametrize(("case", "tolerance"), cases)


def python(*arguments, **environment):
    """Run Python in a fresh process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr
