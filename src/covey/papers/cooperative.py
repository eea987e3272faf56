"""Foraging and the warehouse, from the benchmark of Papoudakis et al. (2021)."""

from covey.papers.tables import MINUTES, TEAM_RETURN, Entry, Experiment, Paper, Table

_METHOD = (
    "Agents learn from their team's summed reward, under the paper's food rule. All else is the "
    "defaults, except that MAPPO gets 8 million steps in the task with five foods, and not 4. "
    "MAPPO draws its actions, as in the paper, and PQN acts greedily. Minutes are a "
    "run's. The paper gave MAPPO 20 million steps. It has no PQN, so QMIX's figure "
    "stands there. The warehouse's are of the paper's code, read from the plots of Mava (2024)."
)
_MEASURES = {TEAM_RETURN: "team return", MINUTES: "minutes"}


def _table(task: str, mappo: float, qmix: float | None = None, steps: int | None = None) -> Table:
    settings: dict[str, object] = {"run.team_reward": "sum"}
    if task.startswith("Foraging"):
        settings["env.paper_food"] = True
    sampled = settings | {"run.eval_sample": True}
    rows = [
        Entry("MAPPO", (mappo,), Experiment(f"{task}-mappo", "mappo", task, sampled, steps=steps))
    ]
    if qmix is not None:
        rows.append(Entry("PQN", (qmix,), Experiment(f"{task}-pqn", "pqn", task, settings)))
    return Table(task, task, _MEASURES, rows)


PAPER = Paper(
    "cooperative-benchmark",
    "The cooperative benchmark",
    _METHOD,
    [
        _table("Foraging-8x8-2p-2f-coop", 1.0, 0.96),
        _table("Foraging-2s-10x10-3p-3f", 0.72, 0.9),
        _table("Foraging-15x15-4p-3f", 0.96, 0.15),
        _table("Foraging-15x15-3p-5f", 0.77, 0.09, steps=8_000_000),
        _table("rware-tiny-2ag", 17),
        _table("rware-tiny-4ag", 42),
    ],
)
