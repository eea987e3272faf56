"""The functions that `import covey` offers."""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from covey.analysis.compare import compare
from covey.config import versions
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.config.trust import trust
from covey.envs.source import Environment, open_source
from covey.errors import printable
from covey.hosts.adapters.turns import TurnTaking
from covey.learners.algorithms import name_of
from covey.learners.base import Learner
from covey.play.policy import Policy
from covey.playable import Dotted, Playable, is_run, policy_name
from covey.run import Run, load
from covey.settings.text import merge
from covey.store.folder import Place
from covey.studies.seeds import Seeds, cores_for_each, create_seeds, holds_seeds
from covey.system.compiler import single_precision, use_compilation_cache
from covey.training import launch
from covey.training.session import Callback
from covey.training.signals import stop_requests

__all__ = ["Policy", "Run", "Seeds", "compare", "load", "make", "open", "train", "trust"]


@single_precision()
def train(
    algorithm: str | type,
    env: Environment,
    *,
    steps: int | str | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    teams: Mapping[str, Any] | None = None,
    self_play: bool = False,
    init: Place | None = None,
    settings: Dotted | None = None,
    config: Place | None = None,
    out: Place | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Any:
    """Train as `covey train` does. It returns a `Run`, or `Seeds` if `seeds` is given.

    `algorithm` is a name or a class, and `env` a name or a callable that makes an environment.
    `settings` has dotted keys, such as "algo.gamma". `callback` is given each evaluation's figures,
    its row of metrics.csv and the `seed`, and stops that seed's run by returning True.
    """
    from_python = algorithm, env, *(teams or {}).values()
    algorithm = name_of(algorithm) if isinstance(algorithm, type) else algorithm
    given = gather(
        Path(config).expanduser() if config else None,
        settings,
        steps=steps,
        seed=seed,
        init=init and str(init),
        teams=teams and {roles: _who(who) for roles, who in teams.items()},
    )
    given = merge(given, {"run": {"self_play": True}}) if self_play else given
    with versions.as_imported(*from_python):
        plan = plan_run(algorithm, env, given, None if seeds is None else cores_for_each(seeds))
        made_by = None if isinstance(env, str) else env
        for note in () if quiet else plan.notes:
            print(printable(note), file=sys.stderr)
        if seeds is not None:
            return Seeds(create_seeds(plan, seeds, out), made_by).resume(
                callback=callback, quiet=quiet
            )
        with stop_requests() as stop, launch.starting(plan, out) as session:
            launch.show_training(session, quiet, callback, stop)
        return Run(session.folder.path, made_by)


def _who(who: Any) -> str:
    is_learner = isinstance(who, type) and issubclass(who, Learner)
    return name_of(who) if is_learner else policy_name(who)


def open(run: Any, env: Environment | None = None) -> Any:
    """Open RUN, RUN@best or RUN@STEP as a `Run`, or the folder of several seeds as `Seeds`.

    A run that was trained on a callable needs it as `env`. So do "random" and a rule, which have
    only `evaluate`, `record` and `render`.
    """
    if not isinstance(run, PathLike) and not is_run(policy_name(run)):
        return Playable(run, env)
    return Seeds(run, env) if holds_seeds(run) else Run(run, env)


@single_precision()
def make(name: str, /, render_mode: str | None = None, **arguments: Any) -> Any:
    """An environment by name, as a PettingZoo ParallelEnv, or an AECEnv if it is turn-based."""
    use_compilation_cache()
    shown = {"render_mode": render_mode} if render_mode else {}
    env = open_source(name, arguments).recipe.make(**shown)
    return env.game if isinstance(env, TurnTaking) else env
