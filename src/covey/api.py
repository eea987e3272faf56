"""The functions that `import covey` offers."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from covey.analysis.compare import compare
from covey.config import versions
from covey.config.places import read_run_config
from covey.config.plan import as_asked, draft_run, plan_run
from covey.config.request import gather
from covey.config.resuming import refuse_another_run
from covey.config.trust import note_training, trust
from covey.data.logs import write_episodes
from covey.envs.parallel import AsPettingZoo
from covey.envs.source import Environment, open_source
from covey.errors import InputError, printable
from covey.hosts.adapters.base import Adapter
from covey.hosts.adapters.smac import StarCraft
from covey.hosts.adapters.turns import TurnTaking
from covey.learners.algorithms import name_of
from covey.learners.base import Learner
from covey.play.opening import Dotted, Show, is_run, listed, policy_name
from covey.play.policy import Policy
from covey.playable import Playable
from covey.run import Run, load
from covey.settings.text import Table, merge
from covey.store.folder import Place, RunFolder
from covey.studies.seeds import Seeds, cores_for_each, create_seeds, holds_seeds
from covey.studies.seeds_file import read_seeds_file
from covey.system.compiler import single_precision, use_compilation_cache
from covey.training import launch
from covey.training.on_cluster import ONE_RUN, on_cluster
from covey.training.session import Callback
from covey.training.signals import stop_requests
from covey.viewer import view as viewer
from covey.viewer.page import Page

__all__ = [
    "Policy",
    "Run",
    "Seeds",
    "compare",
    "load",
    "make",
    "open",
    "train",
    "trust",
    "view",
    "write_episodes",
]


@single_precision()
def train(
    algorithm: str | type,
    env: Environment | None = None,
    *,
    data: Place | None = None,
    steps: int | str | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    teams: Mapping[str, Any] | None = None,
    self_play: bool = False,
    init: Place | None = None,
    settings: Dotted | None = None,
    config: Place | None = None,
    out: Place | None = None,
    resume: bool = False,
    ray: str | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Any:
    """Train as `covey train` does. It returns a `Run`, or `Seeds` if `seeds` is given.

    `algorithm` is a name or a class, and `env` a name or a callable that makes an environment.
    `settings` has dotted keys, such as "algo.gamma". `callback` is given each evaluation's figures,
    its row of metrics.csv and the `seed`, and stops that seed's run by returning True.
    With `data`, it learns from that file, and any `env` is only for evaluations.
    With `resume`, a run that `out` already holds goes on. `ray` is a cluster for its workers.
    """
    from_python = algorithm, env, *(teams or {}).values()
    algorithm = name_of(algorithm) if isinstance(algorithm, type) else algorithm
    given = gather(
        Path(config).expanduser() if config else None,
        settings,
        steps=steps,
        seed=seed,
        init=init and str(init),
        data=data and str(data),
        teams=teams and {roles: _who(who) for roles, who in teams.items()},
    )
    given = merge(given, {"run": {"self_play": True}}) if self_play else given
    env = str(given.get("environment", "")) if env is None else env
    made_by = None if isinstance(env, str) else env
    if resume and out is None:
        raise InputError("--resume needs --out, to know which run to go on with.")
    if ray and seeds is not None:
        raise InputError(ONE_RUN)
    with (
        versions.as_imported(*from_python),
        on_cluster(ray, partial(as_asked, algorithm, env, given), made_by),
    ):
        if resume and out and (begun := _begun(out, made_by, seeds, algorithm, env, given)):
            return begun.resume(given.get("steps"), callback=callback, quiet=quiet)
        plan = plan_run(algorithm, env, given, None if seeds is None else cores_for_each(seeds))
        for note in () if quiet else plan.notes:
            print(printable(note), file=sys.stderr)
        if seeds is not None:
            return Seeds(create_seeds(plan, seeds, out), made_by).resume(
                callback=callback, quiet=quiet
            )
        with stop_requests() as stop, launch.starting(plan, out) as session:
            launch.show_training(session, quiet, callback, stop)
        return Run(session.folder.path, made_by)


def _begun(
    out: Place, made_by: Any, seeds: int | None, algorithm: str, env: Environment, given: Table
) -> Any:
    """The run or the seeds in `out`, if there are any. They must be what is asked for."""
    folder = RunFolder(out)
    listed = read_seeds_file(folder.path)
    if not (listed or folder.config.exists()):
        return None
    if (held := len(listed.seeds) if listed else None) != seeds:
        raise InputError(
            f"{out} was begun {f'with --seeds {held}' if held else 'without --seeds'}."
        )
    asked = draft_run(algorithm, env, given).config
    refuse_another_run(out, listed.config if listed else read_run_config(folder), asked, given)
    note_training(asked)
    return Seeds(out, made_by) if listed else Run(out, made_by)


def _who(who: Any) -> str:
    is_learner = isinstance(who, type) and issubclass(who, Learner)
    return name_of(who) if is_learner else policy_name(who)


def open(run: Any, env: Environment | None = None) -> Any:
    """Open RUN, RUN@best or RUN@STEP as a `Run`, or the folder of several seeds as `Seeds`.

    A run that was trained on a callable needs it as `env`. So do "random" and a rule, which have
    only `evaluate`, `record`, `render` and `view`.
    """
    if not isinstance(run, PathLike) and not is_run(policy_name(run)):
        return Playable(run, env)
    return Seeds(run, env) if holds_seeds(run) else Run(run, env)


def view(
    policies: Sequence[Any],
    env: Environment | None = None,
    *,
    out: Place | None = None,
    episodes: int = viewer.EPISODES,
    seed: int = 0,
    sample: bool = False,
    settings: Dotted | None = None,
    pictures: bool = True,
) -> Page:
    """The replay viewer's page, with the policies side by side. A notebook shows it.

    A policy is a run, "random", or a rule or its name. They play in `env`, or else in the first
    run's environment. `out` is a .html file for the page.
    """
    names, asked = listed(policies), Show.parse({"episodes": episodes, "seed": seed})
    opened = [x for kind in (Run, Playable) for x in policies if isinstance(x, kind)]
    own_env = opened[0]._env if opened else None
    return viewer.view(names, env, settings, asked, bool(sample), pictures, out, own_env)


@single_precision()
def make(name: str, /, render_mode: str | None = None, **arguments: Any) -> Any:
    """An environment by name, as a PettingZoo ParallelEnv, or an AECEnv if it is turn-based."""
    use_compilation_cache()
    shown = {"render_mode": render_mode} if render_mode else {}
    env = open_source(name, arguments).recipe.make(**shown)
    if isinstance(env, TurnTaking):
        return env.game
    return AsPettingZoo(env) if isinstance(env, Adapter | StarCraft) else env
