"""The tables of the MADDPG paper (Lowe et al. 2017)."""

from dataclasses import replace
from typing import Any

from covey.config.defaults import preset
from covey.papers.tables import FIRST_RETURN, Entry, Experiment, Paper, Table
from covey.settings.text import flatten

# Fewer steps and seeds than usual, since the tables need many runs.
STEPS, SEEDS = 600_000, 2
DECEPTION_PRESET = preset("maddpg", "simple_adversary")
NAMES = {"maddpg": "MADDPG", "ddpg": "DDPG"}
PAIRINGS = [(first, second) for first in NAMES for second in NAMES]


def _run(name: str, algorithm: str, env: str, settings: dict, **more: Any) -> Experiment:
    more = {"seeds": SEEDS, "steps": STEPS} | more
    return Experiment(name, algorithm, env, settings | {"env.physics": "original"}, **more)


def _talk(name: str, algorithm: str, settings: dict) -> Experiment:
    return _run(f"talk-{name}", algorithm, "simple_speaker_listener", settings, steps=None)


def _navigation(agents: int, paper: list[tuple], released: tuple = ()) -> list[Entry]:
    """The paper's distances stand beside the mean over steps, which is the released code's."""
    settings = {"env.N": agents}
    maddpg, ddpg = (_run(f"spread{agents}-{x}", x, "simple_spread", settings) for x in NAMES)
    return [
        Entry("MADDPG", (None, *paper[0]), maddpg, released=(None, *released)),
        Entry("DDPG", (None, *paper[1]), ddpg),
    ]


def _contest(
    name: str, env: str, rival: str, paper: list[tuple], settings: dict, steps: int = STEPS
) -> list[Entry]:
    """The cooperating team is named first, and the two teams train against each other."""
    return [
        Entry(
            f"{NAMES[a]} / {NAMES[b]}",
            figures,
            _run(f"{name}-{a}-{b}", a, env, settings, teams={rival: b}, steps=steps),
        )
        for (a, b), figures in zip(PAIRINGS, paper, strict=True)
    ]


def _ensembles(name: str, env: str, size: int, settings: dict) -> list[Entry]:
    """Single policies train together, as ensembles do, and the table crosses them.

    Each member of an ensemble gets as many steps as a single policy does.
    """
    single = _run(name, "maddpg", env, settings)
    settings = single.settings | {"algo.ensemble": size}
    ensemble = replace(single, name=f"{name}-ensemble", settings=settings, steps=size * STEPS)
    trained = {"single": single, "ensemble": ensemble}
    return [
        Entry(f"{adversary} / {agents}", (), trained[agents], trained[adversary])
        for adversary in trained
        for agents in trained
    ]


# A shared critic would learn from the other agent's true policy too.
_INFERRED = {"algo.infer_policies": True, "algo.shared_critic": False}
_TALK = [
    Entry("MADDPG", (None, 84.0, 0.133), _talk("maddpg", "maddpg", {})),
    Entry("DDPG", (None, 32.0, 0.456), _talk("ddpg", "ddpg", {})),
    Entry("MADDPG, inferred policies", (), _talk("inferred", "maddpg", _INFERRED)),
]
_TAG = _contest(
    "tag", "simple_tag", "agent", [(11.0,), (16.1,), (10.3,), (9.4,)], {"env.num_obstacles": 3}
)
_TAG[0] = _TAG[0]._replace(released=(None, "9 to 10"))
# These show what chance gives, and what longer episodes would.
_TAG_CHECKS = [
    Entry("random / the DDPG prey of row 2", (), _TAG[1].training, "random"),
    *(
        Entry(
            f"{row.label}, in episodes of 200", (), row.training, settings={"env.max_cycles": 200}
        )
        for row in _TAG[1:3]
    ),
]
_DECEPTION = _contest(
    "deception",
    "simple_adversary",
    "adversary",
    [(94.4, 39.2), (92.2, 16.4), (68.9, 59.0), (74.7, 38.6)],
    {},
    DECEPTION_PRESET["steps"],
)
_CONTROL = _run(
    "deception-control",
    "maddpg",
    "jax:covey.papers.control:Honest",
    flatten({"algo": DECEPTION_PRESET["algo"]}),
    teams={"agent": "random"},
)
_MEASURED = "jax:covey.papers.measures"
_SPREAD = {
    "landmark_distance": "final distance",
    "mean_distance": "mean distance over steps",
    "collisions": "collisions",
}
_FRAMES = {"adversary_frames_on_goal": "frames that the adversary is on the goal"}
_HUNT = {"env.num_adversaries": 4, "env.num_obstacles": 1}

_TABLES = [
    Table(
        "communication",
        "Communication",
        {
            "target_reached": "within 0.115, %",
            "nearly_reached": "within 0.45, %",
            "squared_distance": "squared distance",
        },
        _TALK,
        f"{_MEASURED}:Communication",
    ),
    Table(
        "navigation-3",
        "Navigation, 3 agents",
        _SPREAD,
        _navigation(3, [(1.767, 0.209), (1.858, 0.375)], (0.63, 0.39)),
        f"{_MEASURED}:Navigation",
    ),
    Table(
        "navigation-6",
        "Navigation, 6 agents",
        _SPREAD,
        _navigation(6, [(3.345, 1.366), (3.350, 1.585)]),
        f"{_MEASURED}:Navigation",
    ),
    Table(
        "predator-prey",
        "Predator-prey (predators / prey)",
        {"touches": "touches an episode", FIRST_RETURN: "a predator's return"},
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
            {},
        ),
    ),
    Table(
        "keep-away-ensembles",
        "Keep-away with ensembles of 3 (adversary / agent)",
        _FRAMES,
        _ensembles("push", "simple_push", 3, {}),
    ),
    Table(
        "deception-ensembles",
        "Deception with ensembles of 3 (adversary / agents)",
        _FRAMES,
        _ensembles("decoy", "simple_adversary", 3, {}),
    ),
    Table(
        "predator-prey-ensembles",
        "Predator-prey with ensembles of 2 (predators / prey)",
        {"touches": "touches an episode"},
        _ensembles("hunt", "simple_tag", 2, _HUNT),
    ),
]
_METHOD = (
    "The agents act greedily, under the physics of 2017. With six agents, navigation has the "
    "entity network, as any crowd does by default. The released code's figures are from "
    "google/maddpg-replication and wsjeon/maddpg-rllib. The paper's ensembles appear to have "
    "played other scenarios, so its figures for those are left out."
)
PAPER = Paper("maddpg-paper", "The MADDPG paper's tables", _METHOD, _TABLES)
