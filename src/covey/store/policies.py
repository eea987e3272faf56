"""A stored policy: every team's weights, and enough to rebuild their networks."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
from pydantic import TypeAdapter

from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.lineup import Lineup
from covey.store.migrations import POLICY_STEPS, upgrade
from covey.store.tensors import Damaged, from_tensors, read_tensors, to_tensors, write_tensors


@dataclass(frozen=True)
class _Header:
    lineup: Lineup
    steps: int


_HEADER = TypeAdapter(_Header)


class StoredPolicy(NamedTuple):
    lineup: Lineup
    teams: tuple[TeamPolicy, ...]
    steps: int


def write_policy(path: Path, policy: StoredPolicy) -> None:
    header = _HEADER.dump_python(_Header(policy.lineup, policy.steps), mode="json")
    write_tensors(path, to_tensors(policy.teams), header)


def read_policy(path: Path) -> StoredPolicy:
    tensors, raw, _ = upgrade(read_tensors(path), POLICY_STEPS)
    try:
        header = _HEADER.validate_python(raw)
        skeleton = jax.eval_shape(header.lineup.new_policies, 0)
        return StoredPolicy(header.lineup, from_tensors(skeleton, tensors), header.steps)
    except ValueError as error:
        raise Damaged(path, str(error).splitlines()[0]) from None
    except InputError as error:
        raise InputError(
            f"Can't rebuild the policy in {path}. {error} "
            "If it was trained with a part of your own, register that part first."
        ) from None
