"""Runs that each version of the format wrote. They must open, whole, in every later release.

The fixtures are never written again: a new version adds its own.
"""

import json
import shutil

import numpy as np
import pytest
from support import TESTS, logged

import covey
from covey.store.tensors import FORMAT

FIXTURES = sorted((TESTS / "fixtures").glob("format-*/*/config.toml"))


def test_every_version_has_a_fixture():
    assert {path.parts[-3] for path in FIXTURES} == {f"format-{v + 1}" for v in range(FORMAT)}


@pytest.mark.parametrize("config", FIXTURES, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_a_stored_run_acts_as_it_did_and_goes_on(config, tmp_path):
    run = covey.open(shutil.copytree(config.parent, tmp_path / "run"))
    run.policy.reset(seed=0)
    for observations, expected in json.loads(config.parent.with_suffix(".json").read_text()):
        for agent, action in run.policy.act(observations).items():
            np.testing.assert_allclose(action, expected[agent], atol=1e-4)
    rows, steps = logged(run.path), run.summary["steps"]
    assert run.resume(2 * steps, quiet=True).summary["steps"] >= 2 * steps
    assert logged(run.path)[: len(rows)] == rows
