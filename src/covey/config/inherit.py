"""Weights that a new run takes from earlier ones: frozen teams, and `--init`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import jax

from covey.config.file import Config
from covey.config.places import read_run_policy
from covey.envs.source import Source
from covey.errors import InputError
from covey.learners.algorithms import find_algorithm
from covey.learners.base import TeamPolicy
from covey.learners.fixed import FrozenPolicy
from covey.learners.parts import is_built_in, is_entity
from covey.learners.teams import Player, Teams
from covey.settings.text import Table
from covey.spaces.layout import describe_mismatch, differ_only_in_number, with_roles
from covey.store.policies import StoredPolicy
from covey.store.tensors import by_name, from_tensors, to_tensors
from covey.types import EnvSpec

SHAPING = (
    *("network", "hidden", "layer_norm", "dueling"),
    *("see_number", "see_last_action", "history", "normalise_observations"),
)
RESIZING = (
    "Another number of agents takes a shared network: algo.network=entity or, while the spaces "
    "stay the same, any with algo.see_number=false"
)


def fitted(
    run: object, policy: StoredPolicy, source: Source, roles: Mapping[str, str] | None = None
) -> StoredPolicy:
    """The policy as it plays `source`, which may have other numbers of agents or of entities.

    `roles` is its run's `run.roles`, unless `source` has them already.
    """
    with suppress(ValueError):  # the mismatch is described below
        policy = _without_absent_sides(policy, source.spec)
    trained, offered = policy.teams.spec, source.spec
    mismatch = describe_mismatch(trained, offered)
    regrouped = offered.entities and dict(offered.entities) != dict(trained.entities)
    if not mismatch and regrouped and _reads_sets(policy.teams):
        mismatch = "its observations hold other sets of entities"
    if mismatch:
        try:
            policy, mismatch = _resized(policy, with_roles(offered, roles or {})), None
        except (ValueError, InputError):
            hint = f". {RESIZING}" if _has_other_numbers(trained, offered) else ""
            mismatch = f"{mismatch}{hint}"
    moved = policy.teams.spec.position_size != source.spec.position_size
    if not mismatch and moved and any(team.needs_positions for team in policy.policies):
        mismatch = (
            "its graph network needs each agent's position, and the environment gives none of that "
            "size in infos[agent]['position']. Train with algo.position_slice to do without"
        )
    if mismatch:
        raise InputError(f"The policy of {run} doesn't fit {source.label}: {mismatch}.")
    return policy


def _without_absent_sides(policy: StoredPolicy, offered: EnvSpec) -> StoredPolicy:
    """As when a battle's script has taken the enemies back."""
    trained = policy.teams.spec
    if not (set(offered.sides) < set(trained.sides) and set(offered.groups) < set(trained.groups)):
        return policy
    kept = teams_with(offered.roles, policy)
    teams = kept.teams.on(replace(offered, position_size=trained.position_size))
    skeleton = jax.eval_shape(teams.new_policies, 0)
    wanted = by_name(skeleton)  # a preprocessor has figures of the absent agents too
    tensors = {name: x for name, x in to_tensors(kept.policies).items() if name in wanted}
    return StoredPolicy(teams, from_tensors(skeleton, tensors), policy.steps)


def _resized(policy: StoredPolicy, offered: EnvSpec) -> StoredPolicy:
    trained = policy.teams.spec
    if trained.origins or not differ_only_in_number(trained, offered, _reads_sets(policy.teams)):
        raise ValueError("they differ in more than their numbers")
    spec = replace(
        offered,
        images=trained.images,
        origins=(),
        respawns=trained.respawns,
        state_size=offered.state_size if trained.state_size else 0,
        position_size=trained.position_size,
    )
    teams = policy.teams.on(spec)
    skeleton = jax.eval_shape(teams.new_policies, 0)
    return StoredPolicy(teams, from_tensors(skeleton, to_tensors(policy.policies)), policy.steps)


def _has_other_numbers(trained: EnvSpec, offered: EnvSpec) -> bool:
    return trained.roles == offered.roles and len(trained.agents) != len(offered.agents)


def _reads_sets(teams: Teams) -> bool:
    return all(
        _reads_sets(p.source) if p.source else is_entity("network", p.settings.get("network"))
        for p in teams.players
        if p.learns or p.source
    )


def frozen_source(run: str, roles: Sequence[str], source: Source) -> Teams:
    return read_fitting(run, source, roles).teams


def network_settings(start: Teams, roles: Sequence[str], algorithm: str) -> Table:
    """Those that shaped the weights from which a team starts, whatever the defaults are now."""
    learners = [p for p in start.players if p.learns and set(p.roles) & set(roles)]
    if not (learners and find_algorithm(algorithm).lineage):
        return {}
    settings = {"layer_norm": False} | learners[0].settings
    kept = {key: settings[key] for key in SHAPING if key in settings}
    if not is_built_in("network", kept.get("network", "")):
        kept.pop("network", None)  # a user's code runs only if they name it
    return kept


def inherited_policies(config: Config, teams: Teams, source: Source) -> dict[int, TeamPolicy]:
    """By team number, the policies that don't start untrained."""
    skeletons = jax.eval_shape(teams.new_policies, 0)
    start = read_alike(config.init, source) if config.init else None
    policies: dict[int, TeamPolicy] = {}
    for i, (player, team) in enumerate(zip(teams.players, teams, strict=True)):
        if player.source:
            frozen = read_alike(config.teams[team.name], source, player.roles)
            policies[i] = FrozenPolicy(team, frozen.policies)
        elif player.learns and start and not player.mirrors:
            earlier = teams_with(player.roles, start)
            if earlier.teams.players[0].mirrors:
                raise InputError(f"The sides of {config.init} share one policy. Add --self-play.")
            try:
                policies[i] = _adopt(skeletons[i], player, earlier)
            except ValueError as error:
                raise InputError(
                    f"Team {team.name} can't start from {config.init}: {error}. "
                    "Give it the algorithm and the network settings that it had there."
                ) from None
    return policies


def _adopt(skeleton: TeamPolicy, player: Player, start: StoredPolicy) -> TeamPolicy:
    trained, earlier = start.policies[0], start.teams.players[0]
    if trained.team.roles != skeleton.team.roles:
        raise ValueError(f"that run's team is {trained.team.name}")
    if type(trained) is not type(skeleton):
        raise ValueError(f"that run's policy, of {earlier.algorithm}, is of another kind")
    # The weights of either distribution have the same shapes, and other meanings.
    distribution = earlier.settings.get("distribution")
    continuous = any(group.action.continuous for group in trained.team.groups)
    if continuous and distribution != player.settings.get("distribution"):
        raise ValueError(f"that run has algo.distribution={distribution}")
    normalised = earlier.settings.get("layer_norm", False)
    if normalised != player.settings.get("layer_norm", False):
        raise ValueError(f"that run has algo.layer_norm={str(normalised).lower()}")
    return from_tensors(skeleton, to_tensors(trained))


def read_fitting(run: str, source: Source, roles: Sequence[str] = ()) -> StoredPolicy:
    """With `roles`, only the teams that play them."""
    policy = read_run_policy(run)
    policy = fitted(run, teams_with(roles, policy) if roles else policy, source)
    if policy.teams.spec.groups != source.spec.groups:
        raise InputError(
            f"The policy of {run} can play {source.label} only in `covey eval` and `covey render`. "
            "Its own environment orders the agents or splits their actions differently, or it "
            "had other run.roles."
        )
    return policy


def read_alike(run: str, source: Source, roles: Sequence[str] = ()) -> StoredPolicy:
    """A policy that can share rollouts with others, which read the environment as `source` does."""
    policy = read_fitting(run, source, roles)
    if (policy.teams.spec.images, policy.teams.spec.origins) != (
        source.spec.images,
        source.spec.origins,
    ):
        raise InputError(
            f"The policy of {run} reads its observations otherwise than the rest. All must have "
            "one algo.encoder and algo.image_size, and any clock in them must start alike."
        )
    return policy


def teams_with(roles: Sequence[str], policy: StoredPolicy) -> StoredPolicy:
    players = policy.teams.players
    kept = [i for i, player in enumerate(players) if set(player.roles) & set(roles)]
    teams = Teams(policy.teams.spec, tuple(players[i] for i in kept))
    return StoredPolicy(teams, tuple(policy.policies[i] for i in kept), policy.steps)
