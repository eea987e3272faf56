"""Defaults that follow what a run is like, whichever environment it is in."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from covey.config.presets import preset
from covey.envs.source import Source
from covey.learners.algorithms import find_algorithm
from covey.learners.parts import is_built_in
from covey.settings.text import Table, merge, read_toml

FAMILIES = {
    "ppo": {"mappo", "ippo"},
    "ddpg": {"maddpg", "ddpg"},
    "q": {"qmix", "vdn", "iql"},
    "pqn": {"pqn"},
}
LONG_EPISODE = 200
# The discount's horizon: a share of the episode, and its fewest steps.
HORIZON, DENSE_HORIZON = (2 / 5, 20), (1 / 4, 5)


@cache
def _by_trait() -> Table:
    return read_toml(Path(__file__).with_name("defaults.toml"))


def defaults(
    algorithm: str,
    source: Source | None,
    asked: Mapping[str, Any],
    dense: int = 0,
    presets: bool = True,
    self_play: bool = False,
) -> Table:
    """All that a new run has unasked, with any preset on top.

    `asked` are the `algo.*` settings that the team was given. `dense` is the length of the
    episodes, if random play found their reward to be dense. A user's subclass keeps the defaults
    that it declares itself.
    """
    found = find_algorithm(algorithm)
    known = preset(algorithm, source.name) if source and presets else {}
    limit = source.spec.max_steps if source else 0
    dense = limit if known.pop("dense_reward", False) else dense
    if source and not source.compiled:  # the preset's lengths and copies are for its compiled twin
        kept = ("algo", "steps") if source.is_real_game else ("algo",)
        known = {key: value for key, value in known.items() if key in kept}
    if self_play:  # the preset's steps and exploring are for a fixed opponent
        known.pop("steps", None)
        known["algo"] = {k: x for k, x in known.get("algo", {}).items() if k != "entropy_bonus"}

    families = ["any", *(name for name, own in FAMILIES.items() if own & set(found.lineage))]
    fields = found.settings.model_fields
    declared = {key: fields[key].default for key in found.own_keys}
    traits = _traits(source, known.get("algo", {}) | declared | dict(asked), bool(dense))
    traits |= {"self_play": self_play, "hosted_self_play": self_play and traits["hosted"]}
    table = merge(
        *(
            by_family.get(family, {})
            for trait, by_family in _by_trait().items()
            for family in families
            if traits[trait]
        )
    )
    if not found.lineage:  # the settings of a learner written from scratch may mean anything
        table["algo"] = {}
    elif "gamma" not in found.own_keys:
        table["algo"]["gamma"] = min(discount(dense or limit, bool(dense)), fields["gamma"].default)
    table = merge(table, known)
    keys = fields.keys() - found.own_keys
    return table | {"algo": {key: x for key, x in table["algo"].items() if key in keys}}


def discount(episode_steps: int, dense: bool) -> float:
    """One whose horizon, 1 / (1 - gamma), is part of an episode, and less with a dense reward."""
    if not episode_steps:
        return 1.0
    share, fewest = DENSE_HORIZON if dense else HORIZON
    return round(1 - 1 / max(round(episode_steps * share), fewest), 3)


def _traits(source: Source | None, asked: Mapping[str, Any], dense: bool) -> dict[str, bool]:
    """With no environment, those of a compiled one about which nothing else is known."""
    compiled = not source or bool(source.compiled)
    images = bool(source and source.spec.images)
    parts = [str(asked.get(kind, "mlp")) for kind in ("network", "critic")]
    memoryless = dense and parts[0] != "gru" and not asked.get("recurrent")
    return {
        "always": True,
        "plain_networks": not images and all(part in ("mlp", "gru") for part in parts),
        "built_in_network": is_built_in("network", parts[0]),
        "fixed_temperature": asked.get("temperature_rate") == 0,
        "known_policies": not asked.get("infer_policies"),
        "compiled": compiled,
        "hosted": not compiled,
        "images": images and not compiled,
        "long_episodes": bool(
            source and compiled and not 0 < source.spec.max_steps <= LONG_EPISODE
        ),
        "dense_reward": dense,
        "memoryless": memoryless,
        "memoryless_and_compiled": memoryless and compiled,
        "real_game": bool(source and source.is_real_game),
    }
