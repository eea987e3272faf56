"""What `--data` changes in a run's plan."""

from dataclasses import replace

from covey.config.file import Config, RunSettings
from covey.data.files import spec_with_data
from covey.envs.source import Source
from covey.errors import InputError
from covey.hosts.recipe import Recipe
from covey.learners.algorithms import find_algorithm
from covey.learners.teams import Teams
from covey.system.importing import short_name

THEN_PLAY = "Clone the data with bc first, and then train on in the environment with --init."


def with_data(path: str, source: Source | None) -> Source:
    """Fits the source to the data. A run with no environment gets one with only spaces."""
    if source:
        return replace(source, spec=spec_with_data(path, source.spec))
    return Source("", {}, spec_with_data(path, None), Recipe(""), can_render=False)


def check_data_fits(config: Config, run: RunSettings, teams: Teams) -> None:
    for player in (player for player in teams.players if player.learns):
        algorithm, name = find_algorithm(player.algorithm), short_name(player.algorithm)
        if "bc" in algorithm.lineage and not config.data:
            raise InputError(
                f"{name} clones recorded actions. Add --data FILE, which `covey record` writes."
            )
        if config.data and not algorithm.learner.learns_from_data:
            raise InputError(
                f"{name} learns only from its own play, so it can't use --data. {THEN_PLAY} "
                "Or use qmix, iql or maddpg, which learn from data alone."
            )
        if config.data and player.settings.get("ensemble", 1) > 1:
            raise InputError("An ensemble's members learn from their own play, and not --data.")
    for key in ("self_play", "vary", "limits") if config.data else ():
        if getattr(run, key):
            raise InputError(f"run.{key} acts on play, and with --data nobody plays. {THEN_PLAY}")
    if not config.environment and (config.env or run.eval_env):
        raise InputError("The run has settings for an environment, but names none.")
