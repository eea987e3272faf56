"""The benchmarks are seldom run, so this notices when covey's code moves from under them."""

import re
from importlib import import_module

from support import ROOT


def test_all_that_the_benchmarks_import_from_covey_exists():
    for script in (ROOT / "benchmarks").glob("*.py"):
        # A pattern also finds the imports in text that a script runs in another process.
        for module, names in re.findall(r"from (covey\S*) import ([\w, ]+)", script.read_text()):
            for name in names.split(", "):
                assert hasattr(import_module(module), name) or import_module(f"{module}.{name}")
