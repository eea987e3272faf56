"""A stored policy: every team's weights, and enough to rebuild their networks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
from pydantic import TypeAdapter

from covey.errors import InputError
from covey.learners.teams import StoredPolicy, Teams
from covey.store.migrations import upgrade_header, upgrade_policy
from covey.store.tensors import Contents, Damaged, read_tensors, write_tensors
from covey.system.importing import names_code, split_target
from covey.system.trees import from_tensors, to_tensors


@dataclass(frozen=True)
class _Header:
    teams: Teams
    steps: int


Locate = Callable[[str], str]
_HEADER = TypeAdapter(_Header)


def write_policy(path: Path, policy: StoredPolicy) -> None:
    header = _HEADER.dump_python(_Header(policy.teams.for_playing, policy.steps), mode="json")
    write_tensors(path, to_tensors(policy.policies), header)


def steps_of(path: Path) -> int | None:
    """Returns how far a stored policy was trained, or None if its file is missing or damaged."""
    try:
        return read_tensors(path).header["steps"] if path.exists() else None
    except Damaged:
        return None


def code_in(path: Path) -> list[str]:
    """Returns the user's files and modules that a stored policy needs. None is imported."""
    teams = _header(path, read_tensors(path)).teams
    return [*teams.code, *(split_target(rule)[0] for rule in teams.rules if names_code(rule))]


def _header(path: Path, contents: Contents) -> _Header:
    try:
        return _HEADER.validate_python(upgrade_header(contents))
    except ValueError as error:
        raise Damaged(path, str(error).splitlines()[0]) from None


def read_policy(path: Path, locate: Locate = str, locate_rule: Locate = str) -> StoredPolicy:
    """Reads a policy. `locate` is asked for each of the user's files before it is imported."""
    contents = read_tensors(path)
    header = _header(path, contents)
    teams = header.teams.located(locate).with_rules_at(locate_rule)
    try:
        skeleton = jax.eval_shape(teams.new_policies, 0)
        policies = from_tensors(skeleton, upgrade_policy(contents, skeleton))
        return StoredPolicy(teams, policies, header.steps)
    except ValueError as error:
        if not teams.code:
            raise Damaged(path, str(error).splitlines()[0]) from None
        raise InputError(
            f"The policy in {path} doesn't fit {', '.join(teams.code)}: {error}. "
            "If that has changed since, the run's code/ folder has it as it was."
        ) from None
    except InputError as error:
        cure = "If it was trained with a part of your own, register that part first."
        if teams.code:
            cure = "Its network needs that code, of which the run's code/ folder has a copy."
        raise InputError(f"Can't rebuild the policy in {path}. {error} {cure}") from None
