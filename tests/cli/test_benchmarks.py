"""The benchmarks are seldom run, so this notices when covey's code moves from under them."""

import re
import runpy
import sys
from importlib import import_module

from support import ROOT


def test_all_that_the_benchmarks_import_from_covey_exists():
    for script in (ROOT / "benchmarks").glob("*.py"):
        # A pattern also finds the imports in text that a script runs in another process.
        for module, names in re.findall(r"from (covey\S*) import ([\w, ]+)", script.read_text()):
            for name in names.split(", "):
                assert hasattr(import_module(module), name) or import_module(f"{module}.{name}")


def test_a_commands_peak_memory_leaves_out_its_callers():
    cost_of = runpy.run_path(ROOT / "benchmarks/measure.py")["cost_of"]
    held = b"x" * (300 << 20)
    cost = cost_of([sys.executable, "-c", "b'x' * (100 << 20)"])
    assert 100 < cost["peak_megabytes"] < len(held) >> 20
