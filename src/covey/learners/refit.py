"""Fits a trained policy to an environment with other numbers of agents or of entities."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import jax

from covey.errors import InputError
from covey.learners.teams import StoredPolicy, Teams
from covey.spaces.layout import describe_mismatch, differ_only_in_number, with_roles
from covey.system.trees import by_name, from_tensors, to_tensors
from covey.types import EnvSpec

RESIZING = (
    "Another number of agents takes a shared network: algo.network=entity or, while the spaces "
    "stay the same, any with algo.see_number=false"
)


def refitted(policy: StoredPolicy, offered: EnvSpec, roles: Mapping[str, str]) -> StoredPolicy:
    """Fit the policy to the `offered` environment, or raise an InputError that says why not.

    `roles` is its run's `run.roles`, unless `offered` has them already.
    """
    trained = policy.teams.spec
    if set(offered.sides) < set(trained.sides) and set(offered.groups) < set(trained.groups):
        with suppress(ValueError):  # a side has gone, as when a script takes it back
            spec = replace(offered, position_size=trained.position_size)
            policy, trained = _moved(policy.only(offered.roles), spec), spec
    mismatch, reads_sets = describe_mismatch(trained, offered), _reads_sets(policy.teams)
    regrouped = offered.entities and dict(offered.entities) != dict(trained.entities)
    if not mismatch and regrouped and reads_sets:
        mismatch = "its observations hold other sets of entities"
    if mismatch:
        try:
            policy = _moved(policy, _resized(trained, with_roles(offered, roles), reads_sets))
        except (ValueError, InputError):
            if trained.roles == offered.roles and len(trained.agents) != len(offered.agents):
                mismatch += f". {RESIZING}"
            raise InputError(f"{mismatch}.") from None
    positions_differ = trained.position_size != offered.position_size
    if positions_differ and any(team.needs_positions for team in policy.policies):
        raise InputError(
            "its graph network needs each agent's position, and the environment gives none of that "
            "size in infos[agent]['position']. Train with algo.position_slice to do without."
        )
    return policy


def _resized(trained: EnvSpec, offered: EnvSpec, reads_sets: bool) -> EnvSpec:
    if trained.origins or not differ_only_in_number(trained, offered, reads_sets):
        raise ValueError("they differ in more than their numbers")
    kept = {name: getattr(trained, name) for name in ("images", "respawns", "position_size")}
    return replace(
        offered, origins=(), state_size=trained.state_size and offered.state_size, **kept
    )


def _moved(policy: StoredPolicy, spec: EnvSpec) -> StoredPolicy:
    """Put the same weights in another environment, or raise a ValueError if they don't fit it."""
    teams = policy.teams.on(spec)
    skeleton = jax.eval_shape(teams.new_policies, 0)
    wanted = by_name(skeleton)  # a preprocessor has statistics of agents that may have gone
    tensors = {name: x for name, x in to_tensors(policy.policies).items() if name in wanted}
    return StoredPolicy(teams, from_tensors(skeleton, tensors), policy.steps)


def _reads_sets(teams: Teams) -> bool:
    learners = (getattr(learner.settings, "reads_sets", False) for learner in teams.learning)
    return all(_reads_sets(p.source) for p in teams.players if p.source) and all(learners)
