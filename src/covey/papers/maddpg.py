"""The tables of the MADDPG paper (Lowe et al. 2017)."""

from dataclasses import replace
from typing import Any

from covey.config.defaults import preset
from covey.papers.tables import Entry, Experiment, Paper, Table
from covey.settings.text import flatten

COMMUNICATION_SEEDS = 10
# Fewer steps and seeds than usual, since the tables need many runs.
STEPS, CONTEST_SEEDS = 600_000, 2
DECEPTION_PRESET = preset("maddpg", "simple_adversary")
NAMES = {"maddpg": "MADDPG", "ddpg": "DDPG"}
PAIRINGS = [(first, second) for first in NAMES for second in NAMES]


def _navigation(agents: int, paper: list[tuple]) -> list[Entry]:
    more: dict[str, Any] = {"settings": {"env.N": agents}, "steps": STEPS}
    return [
        Entry(
            NAMES[name],
            figures,
            Experiment(f"spread{agents}-{name}", name, "simple_spread", **more),
        )
        for name, figures in zip(NAMES, paper, strict=True)
    ]


def _contest(name: str, env: str, rival: str, paper: list[tuple], **more: Any) -> list[Entry]:
    """The cooperating team is named first, and the two teams train against each other."""
    return [
        Entry(
            f"{NAMES[a]} / {NAMES[b]}",
            figures,
            Experiment(f"{name}-{a}-{b}", a, env, teams={rival: b}, **more),
        )
        for (a, b), figures in zip(PAIRINGS, paper, strict=True)
    ]


def _ensembles(name: str, env: str, size: int, paper: list[float], settings: dict) -> list[Entry]:
    """Single policies train together, as ensembles do, and the table crosses them.

    Each member of an ensemble gets as many steps as a single policy does.
    """
    single = Experiment(name, "maddpg", env, settings, seeds=CONTEST_SEEDS, steps=STEPS)
    settings = settings | {"algo.ensemble": size}
    ensemble = replace(single, name=f"{name}-ensemble", settings=settings, steps=size * STEPS)
    trained = {"single": single, "ensemble": ensemble}
    pairs = [(adversary, agents) for adversary in trained for agents in trained]
    return [
        Entry(f"{adversary} / {agents}", (figure,), trained[agents], trained[adversary])
        for (adversary, agents), figure in zip(pairs, paper, strict=True)
    ]


def _walled(row: Entry, steps: int) -> Entry:
    name, settings = f"{row.training.name}-walls-{steps}", row.training.settings
    walled = replace(row.training, name=name, settings=settings | {"env.walls": True}, steps=steps)
    return Entry(f"{row.label}, with walls, {steps:,} steps", (), walled)


_SPEAKER = "simple_speaker_listener"
_TALKING = Experiment("talk-maddpg", "maddpg", _SPEAKER, seeds=COMMUNICATION_SEEDS)
# A shared critic would learn from the other agent's true policy too.
_INFERRED = {"algo.infer_policies": True, "algo.shared_critic": False}
_INFERRING = Experiment("talk-inferred", "maddpg", _SPEAKER, _INFERRED, seeds=5)
_TALK = [
    Entry("MADDPG", (84.0, 0.133), _TALKING),
    Entry("DDPG", (32.0, 0.456), Experiment("talk-ddpg", "ddpg", _SPEAKER)),
    Entry("MADDPG, inferred policies", (), _INFERRING),
]
_TAG = _contest(
    "tag",
    "simple_tag",
    "agent",
    [(11.0,), (16.1,), (10.3,), (9.4,)],
    settings={"env.num_obstacles": 3},
    seeds=CONTEST_SEEDS,
    steps=STEPS,
)
# Each tries a cause of the gap to the paper, on the pairings of unlike teams.
_TAG_CHECKS = [
    Entry("random / the DDPG prey of row 2", (), _TAG[1].training, "random"),
    *(
        Entry(
            f"{row.label}, in episodes of 200", (), row.training, settings={"env.max_cycles": 200}
        )
        for row in _TAG[1:3]
    ),
    *(_walled(_TAG[1], steps) for steps in (STEPS, 3 * STEPS)),
]
_DECEPTION = _contest(
    "deception",
    "simple_adversary",
    "adversary",
    [(94.4, 39.2), (92.2, 16.4), (68.9, 59.0), (74.7, 38.6)],
    seeds=CONTEST_SEEDS,
    steps=DECEPTION_PRESET["steps"],
)
_CONTROL = Experiment(
    "deception-control",
    "maddpg",
    "jax:covey.papers.control:Honest",
    settings=flatten({"algo": DECEPTION_PRESET["algo"]}),
    teams={"agent": "random"},
    seeds=CONTEST_SEEDS,
    steps=STEPS,
)
_SPREAD = {"landmark_distance": "landmark distance", "collisions": "collisions"}
_FRAMES = {"adversary_frames_on_goal": "frames that the adversary is on the goal"}
_HUNT = {"env.num_adversaries": 4, "env.num_obstacles": 1}

_TABLES = [
    Table(
        "communication",
        "Communication",
        {"target_reached": "target reached, %", "final_distance": "final distance"},
        _TALK,
    ),
    Table(
        "navigation-3",
        "Navigation, 3 agents",
        _SPREAD,
        _navigation(3, [(1.767, 0.209), (1.858, 0.375)]),
    ),
    Table(
        "navigation-6",
        "Navigation, 6 agents",
        _SPREAD,
        _navigation(6, [(3.345, 1.366), (3.350, 1.585)]),
    ),
    Table(
        "predator-prey",
        "Predator-prey (predators / prey)",
        {"touches": "touches an episode"},
        _TAG + _TAG_CHECKS,
    ),
    Table(
        "deception",
        "Deception (agents / adversary)",
        {
            "agent_success": "agents' success, %",
            "adversary_success": "adversary's success, %",
            "all_landmarks_covered": "both landmarks covered, %",
        },
        [*_DECEPTION, Entry("straight to the goal / MADDPG", (), _CONTROL)],
    ),
    Table(
        "covert-communication",
        "Covert communication (Alice and Bob / Eve)",
        {"bob_accuracy": "Bob's success, %", "eve_accuracy": "Eve's success, %"},
        _contest(
            "crypto",
            "simple_crypto",
            "eve",
            [(96.5, 52.1), (96.8, 44.4), (65.3, 64.3), (92.7, 67.6)],
            steps=STEPS,
        ),
    ),
    Table(
        "keep-away-ensembles",
        "Keep-away with ensembles of 3 (adversary / agent)",
        _FRAMES,
        _ensembles("push", "simple_push", 3, [7.94, 7.74, 8.35, 8.11], {}),
    ),
    Table(
        "deception-ensembles",
        "Deception with ensembles of 3 (adversary / agents)",
        _FRAMES,
        _ensembles("decoy", "simple_adversary", 3, [4.25, 4.10, 5.55, 4.44], {}),
    ),
    Table(
        "predator-prey-ensembles",
        "Predator-prey with ensembles of 2 (predators / prey)",
        {"touches": "touches an episode"},
        # The paper names the prey first here, so its two mixed figures change places.
        _ensembles("hunt", "simple_tag", 2, [0.201, 0.125, 0.211, 0.17], _HUNT),
    ),
]
PAPER = Paper("maddpg-paper", "The MADDPG paper's tables", "The agents act greedily.", _TABLES)
