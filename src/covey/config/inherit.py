"""Weights that a new run takes from earlier ones: frozen teams, and `--init`."""

from collections.abc import Sequence

import jax

from covey.config.file import Config
from covey.envs.source import Source
from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.fixed import FrozenPolicy
from covey.learners.lineup import Lineup, Member
from covey.spaces.layout import describe_mismatch
from covey.store.folder import locate_policy
from covey.store.policies import StoredPolicy, read_policy
from covey.store.tensors import from_tensors, to_tensors


def check_fit(run: object, policy: StoredPolicy, source: Source) -> None:
    mismatch = describe_mismatch(policy.lineup.spec, source.spec)
    moved = policy.lineup.spec.position_size != source.spec.position_size
    if not mismatch and moved and any(team.needs_positions for team in policy.teams):
        mismatch = (
            "its graph network needs each agent's position, and the environment gives none of that "
            "size in infos[agent]['position']. Train with algo.position_slice to do without"
        )
    if mismatch:
        raise InputError(f"The policy of {run} doesn't fit {source.label}: {mismatch}.")


def frozen_source(run: str, roles: Sequence[str], source: Source) -> Lineup:
    return teams_with(roles, read_fitting(run, source)).lineup


def inherited_policies(config: Config, lineup: Lineup, source: Source) -> dict[int, TeamPolicy]:
    """By team number, the policies that don't start untrained."""
    skeletons = jax.eval_shape(lineup.new_policies, 0)
    start = read_fitting(config.init, source) if config.init else None
    policies: dict[int, TeamPolicy] = {}
    for i, (member, team) in enumerate(zip(lineup.members, lineup.teams, strict=True)):
        if member.source:
            frozen = teams_with(member.roles, read_fitting(config.teams[team.name], source))
            policies[i] = FrozenPolicy(team, frozen.teams)
        elif member.learns and start:
            try:
                policies[i] = _adopt(skeletons[i], member, teams_with(member.roles, start))
            except ValueError as error:
                raise InputError(
                    f"Team {team.name} can't start from {config.init}: {error}. "
                    "Give it the algorithm and the network settings that it had there."
                ) from None
    return policies


def _adopt(skeleton: TeamPolicy, member: Member, start: StoredPolicy) -> TeamPolicy:
    trained, earlier = start.teams[0], start.lineup.members[0]
    if trained.team.roles != skeleton.team.roles:
        raise ValueError(f"that run's team is {trained.team.name}")
    if type(trained) is not type(skeleton):
        raise ValueError(f"that run's policy, of {earlier.algorithm}, is of another kind")
    # The weights of either distribution have the same shapes, and other meanings.
    distribution = earlier.settings.get("distribution")
    continuous = any(group.action.continuous for group in trained.team.groups)
    if continuous and distribution != member.settings.get("distribution"):
        raise ValueError(f"that run has algo.distribution={distribution}")
    return from_tensors(skeleton, to_tensors(trained))


def read_fitting(run: str, source: Source) -> StoredPolicy:
    policy = read_policy(locate_policy(run)[1])
    check_fit(run, policy, source)
    if policy.lineup.spec.groups != source.spec.groups:
        raise InputError(
            f"The policy of {run} can play {source.label} only in `covey eval` and `covey render`. "
            "Its own environment orders the agents, or splits their actions, differently."
        )
    return policy


def teams_with(roles: Sequence[str], policy: StoredPolicy) -> StoredPolicy:
    members = policy.lineup.members
    kept = [i for i, member in enumerate(members) if set(member.roles) & set(roles)]
    lineup = Lineup(policy.lineup.spec, tuple(members[i] for i in kept))
    return StoredPolicy(lineup, tuple(policy.teams[i] for i in kept), policy.steps)
