"""Turns a request into a plan that is known to be sound, before training is compiled or begun."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from covey.config import code, versions
from covey.config.data import check_data_fits, with_data
from covey.config.defaults import MANY_ENTITIES, MANY_POSITIONS
from covey.config.file import Config, RunSettings, read_config
from covey.config.inspecting import check_before_training
from covey.config.places import found_at, look_where_started
from covey.config.reading import may_read_state
from covey.config.resolve import FITTED, WIDENED, resolve
from covey.config.teams import assign_roles, check_algo_keys, make_player, with_shared_policies
from covey.config.twins import observation_settings
from covey.config.vary import for_evaluation, varied
from covey.data.files import digest_of
from covey.envs.catalogue import built_in
from covey.envs.source import CALLABLE, Environment, Source, anchored, open_source, place_of
from covey.errors import InputError, command
from covey.hosts.inspection import MUST_RENDER
from covey.hosts.recipe import RENDERING
from covey.learners.algorithms import ALGORITHMS, find_algorithm
from covey.learners.teams import CENTRAL, RANDOM, Teams
from covey.nn.kernels import library as kernels
from covey.settings.ranges import is_range
from covey.settings.text import Table, flatten, merge
from covey.spaces.layout import describe_mismatch, with_roles
from covey.store.folder import locate_policy
from covey.store.wandb import check_wandb
from covey.system import machine
from covey.system.compiler import on_cpu, unused_card
from covey.system.importing import interpreter, short_name
from covey.types import EnvSpec, Team
from covey.workers.launcher import pack

ONE_TEAM = (
    "Random play paid all players alike, so they train as one team. To make them rivals, give each "
    "a --team."
)
TOO_NARROW = (
    "The run has a CPU's sizes, which leave most of an accelerator idle. They are widened only for "
    "covey's own learners, where memory allows, and if you set neither sizes nor few steps."
)


@dataclass(frozen=True)
class Plan:
    config: Config  # fully resolved
    run: RunSettings
    source: Source
    teams: Teams
    offered: EnvSpec  # all that the environment shows, of which `teams.spec` may read less
    origins: dict[str, str] = field(default_factory=dict)  # by dotted key, unless it is a default

    def __post_init__(self) -> None:
        if not any(player.learns for player in self.teams.players):
            raise InputError("No team is left to learn. Give at least one of them an algorithm.")
        check_data_fits(self.config, self.run, self.teams)
        if self.run.self_play:
            self._check_self_play()
        for learner in self.teams.learners:
            learner.check(self.run.num_envs, self.run.rollout_length)
        kernels.choose(self.run.kernels)
        if self.run.wandb_project:
            check_wandb()
        if self.run.workers and self.source.name and not self.source.compiled:
            pack(self.source.recipe, self.run.python)

    @property
    def title(self) -> str:
        return f"{short_name(self.config.algorithm)} on {self.label}"

    @property
    def label(self) -> str:
        return self.source.label or Path(self.config.data).stem

    @property
    def is_traced(self) -> bool:
        """Whether rollouts are made inside the training program. Otherwise Python makes them."""
        return self.plays_traced and not self.config.data

    @property
    def plays_traced(self) -> bool:
        return bool(self.source.compiled) and not self.teams.rules

    @cached_property
    def files(self) -> versions.Files:
        return versions.files_of(self.config, self.source.given)

    @cached_property
    def eval_source(self) -> Source:
        return for_evaluation(self.source, self.run, self.teams.spec)

    @cached_property
    def training_source(self) -> Source:
        return varied(self.source, self.run, self.teams.spec)

    @property
    def rivals(self) -> dict[int, list[int]]:
        """By team number, the opposing teams that learn too, where there are any."""
        roles = {i: p.roles for i, p in enumerate(self.teams.players) if p.learns}

        def oppose(i: int, j: int) -> bool:
            allied = Team(self.teams.spec, (*roles[i], *roles[j])).is_on_one_side
            return i != j and (self.run.self_play or not allied)

        return {i: found for i in roles if (found := [j for j in roles if oppose(i, j)])}

    @cached_property  # or a user's file would be read again, as they edit it
    def instructions(self) -> str:
        """The kernels to train with. They lack second derivatives, which a new learner may need."""
        is_plain = self.run.kernels == "auto" and self.teams.any_from_scratch
        return kernels.choose(kernels.XLA if is_plain else self.run.kernels)

    @property
    def chosen(self) -> Table:
        """By dotted key, the settings that were fitted to the environment."""
        return self._settings_from(FITTED)

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the run was set up."""
        notes = [image.description for image in self.teams.spec.images]
        if self.run.kernels == "auto" and (warning := kernels.slower_path()):
            notes.append(warning)
        if self.teams.spec.shaped and self.run.shaping:
            notes.append(
                "Its shaped reward is learnt from too, and fades over the first "
                f"{self.run.shaping:.0%} of the run (run.shaping). No return counts it."
            )
        if (spec := self.teams.spec).turn_based and len(spec.sides) == 1 < len(spec.agents):
            notes.append(ONE_TEAM)
        notes += [f"The team {name} acts centrally: {CENTRAL}" for name in self.teams.central]
        if (
            self.config.data
            and self.source.name
            and not self.source.spec.state_size
            and any(getattr(x.settings, "reads_state", False) for x in self.teams.learning)
        ):
            notes.append("With no state in the data, critics and mixers read all observations.")
        if self.run.self_play:
            shared = any(player.mirrors for player in self.teams.players)
            sides = " against ".join(learner.team.name for learner in self.teams.learning)
            notes.append(f"Self-play: {sides}, with {'one policy' if shared else 'a policy each'}.")
        if "env.render_mode" in self.chosen:
            notes.append(MUST_RENDER)
        if fitted := self._settings_from(MANY_ENTITIES, MANY_POSITIONS, FITTED):
            notes.append(f"Chosen to fit this environment: {_assignments(fitted)}.")
        if widened := self._settings_from(WIDENED):
            notes.append(f"Chosen to fit an accelerator: {_assignments(widened)}.")
        if self.is_traced and self.run.width == 1 and not on_cpu():
            notes.append(TOO_NARROW)
        return notes + unused_card()

    def _settings_from(self, *origins: str) -> Table:
        values = flatten(self.config.model_dump())
        return {
            key: values[key] for x in origins for key, each in self.origins.items() if each == x
        }

    def _check_self_play(self) -> None:
        sides = [player for player in self.teams.players if player.learns]
        if len(sides) < 2 or (self.source.is_built_in and len(self.teams.spec.sides) < 2):
            raise InputError(
                f"Self-play needs two opposing sides that learn, and this run of "
                f"{self.source.label} has one. Leave out --self-play."
            )
        if self.teams.any_from_scratch:
            raise InputError("Self-play needs one of covey's algorithms, or a subclass of one.")
        if any(player.settings["ensemble"] > 1 for player in sides):
            raise InputError("Self-play has a pool in place of an ensemble. Set algo.ensemble=1.")


def _assignments(settings: Table) -> str:
    return ", ".join(f"{key}={str(x).lower().replace(' ', '')}" for key, x in settings.items())


def plan_run(
    algorithm: str, environment: Environment, given: Table, cores: int | None = None
) -> Plan:
    """Plans a new run and inspects its environment. `cores` are its share of the machine."""
    plan = draft_run(algorithm, environment, given, cores)
    found = check_before_training(plan.source, plan.run)
    if found.must_render:
        plan = draft_run(algorithm, environment, merge(given, {"env": RENDERING}), cores)
        plan.origins["env.render_mode"] = FITTED
    spec = replace(plan.teams.spec, respawns=found.respawns)
    source, teams = replace(plan.source, spec=spec), replace(plan.teams, spec=spec)
    plan = replace(plan, source=source, teams=teams)
    _ = plan.eval_source, plan.training_source  # they fail now if they don't fit
    return plan


def as_asked(algorithm: str, environment: Environment, given: Table) -> Config:
    """Returns the request as a config with absolute paths, and with no defaults decided."""
    name = anchored(environment) if isinstance(environment, str) else CALLABLE
    return Config.parse(code.anchored(given | {"algorithm": algorithm, "environment": name}))


def draft_run(
    algorithm: str, environment: Environment, given: Table, cores: int | None = None
) -> Plan:
    """Plans a new run, without inspecting its environment."""
    if algorithm not in ALGORITHMS and isinstance(environment, str) and environment in ALGORITHMS:
        raise InputError(f"The algorithm comes first: {command('train', environment, algorithm)}")
    given = code.anchored(given | {"algorithm": algorithm, "environment": ""})
    find_algorithm(given["algorithm"])  # it fails before the environment is opened
    asked = Config.parse(given)
    run, teams, env = RunSettings.parse(asked.run, "run."), asked.teams, asked.env
    task = built_in(environment) if isinstance(environment, str) else None
    if task and task.assign_sides:
        teams, env = task.assign_sides(teams, env, run.self_play)
    # A policy's file may have come without its run's config.
    if task and asked.init and (earlier := locate_policy(asked.init)[0].config).exists():
        env = observation_settings(read_config(earlier).env, task) | env
    python = interpreter(run.python)
    with_state = may_read_state(asked.model_copy(update={"teams": teams}))
    if not (environment or asked.data):
        raise InputError("Name an environment to train in, or add --data FILE to learn from.")
    data = asked.data and found_at(Path(asked.data).expanduser())
    opened = open_source(environment, env, with_state, python) if environment else None
    source = with_data(data, opened) if data or not opened else opened

    named = {role.strip() for roles in teams for role in roles.split(",")}
    teams = {role: RANDOM for role in source.scripted if role not in named} | teams
    apart = named.difference(with_roles(source.spec, run.roles).roles)  # agents, and not roles
    roles = {agent: agent for agent in source.spec.agents if agent in apart} | run.roles
    if run.self_play and not (source.is_built_in or run.roles) and len(source.spec.roles) == 1:
        roles = {agent: agent for agent in source.spec.agents}  # each agent is a side
    offered = replace(with_roles(source.spec, roles), draws=len(flatten(run.vary, is_range)))
    source = replace(source, spec=offered)

    needs_folder = not source.is_built_in or code.places_in(given)
    decided = {key: x for key, x in [("roles", roles), ("python", python)] if x}
    given = {key: x for key, x in given.items() if key not in ("format", "from_run", "files")} | {
        "environment": source.name,
        "started_in": str(Path.cwd()) if needs_folder else "",
        "teams": teams,
        "data": data,
        "data_digest": data and digest_of(data),
        "env": source.arguments if opened else env,
        "run": asked.run | decided,
    }
    config, resolved, origins = resolve(Config.parse(given), source, cores or machine.cores())
    config = versions.with_files(config, versions.files_of(config, environment))
    config.to_toml()  # it fails now if it can't be stored
    run = RunSettings.parse(config.run, "run.")
    if run.self_play and run.share_policy:
        resolved = with_shared_policies(resolved)
    return Plan(config, run, replace(source, spec=resolved.spec), resolved, offered, origins)


def plan_resume(config: Config, stored: Teams, environment: Environment | None) -> Plan:
    """Plans an existing run from its complete config. `stored` are its policy's teams."""
    look_where_started(config)
    if environment := environment or config.environment:
        source = reopen(config, environment, config.env, stored.spec, config.run.get("python", ""))
    else:
        source = with_data(config.data, None)
    if mismatch := describe_mismatch(stored.spec, source.spec):
        raise InputError(f"The run can't go on in this environment: {mismatch}.")
    check_algo_keys(config)
    run, before = RunSettings.parse(config.run, "run."), {x.roles: x for x in stored.players}
    players = []
    for roles, who in assign_roles(config, stored.spec, run.self_play).items():
        player = make_player(config, roles, who, {})
        if was := before.get(roles):  # a frozen team plays from the run's own copy of it
            player = replace(
                player, source=was.source, population=was.population, mirrors=was.mirrors
            )
        players.append(player)
    traits = "all_act", "masked", "mask_orders", "pauses"
    known = {name: getattr(source.spec, name) for name in traits}
    teams = Teams(replace(stored.spec, **known), tuple(players))
    run = run.model_copy(update={"horizon": run.horizon or config.steps})
    return Plan(config, run, source, teams, source.spec)


def reopen(
    config: Config, environment: Environment, arguments: Table, trained: EnvSpec, python: str
) -> Source:
    """Opens a stored run's environment, looking for its module where the run was started too."""
    moved = environment == config.environment and look_where_started(config)
    try:
        return open_source(
            environment, arguments, bool(trained.state_size), python, trained.turn_based
        )
    except InputError as error:
        file = Path(place_of(config.environment))
        if environment == config.environment and file.is_absolute() and not file.exists():
            raise InputError(f"{error} If it has moved, name it with --env.") from None
        if not moved:
            raise
        raise InputError(
            f"{error}\nThe run was started in {config.started_in}. If its environment reads files "
            "from there, run the command there."
        ) from None
