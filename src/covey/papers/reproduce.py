"""Trains a paper's runs, and scores each row of its tables."""

import sys
from pathlib import Path

from covey.config.plan import plan_run
from covey.config.request import gather
from covey.errors import command
from covey.learners.fixed import RandomPolicy
from covey.papers import cooperative, maddpg
from covey.papers.page import Scores, Trials, write_page
from covey.papers.tables import FIRST_RETURN, MINUTES, TEAM_RETURN, Entry, Experiment, Paper
from covey.play.evaluate import Evaluator
from covey.play.opening import open_for_play
from covey.run import Run
from covey.studies.reuse import folder_for
from covey.studies.study import in_processes, raise_failures, run_study
from covey.studies.trial import Trial, seed_trial
from covey.system.keys import Purpose

PAPERS = {paper.name: paper for paper in (maddpg.PAPER, cooperative.PAPER)}
EPISODES = 1000
QUICK_STEPS = 40_000


def reproduce(paper: Paper, out: Path, quick: bool, quiet: bool) -> Path:
    """Train whatever `out` lacks, score it all, and return the path of the page of tables."""
    trainings = {row.training.name: row.training for table in paper.tables for row in table.rows}
    folder = out / ("quick-runs" if quick else "runs")
    trials = {name: _trials(training, folder, quick) for name, training in trainings.items()}
    # A training's first seed goes first, and its others then find the program compiled.
    queue = [each[0] for each in trials.values()]
    queue += [trial for each in trials.values() for trial in each[1:]]
    again = command("reproduce", paper.name, "--out", out, *(["--quick"] if quick else []))
    raise_failures(run_study(out, queue, in_processes, again, quiet), len(queue))
    if not quiet:
        print("Scoring, and drawing", file=sys.stderr, flush=True)
    scores = {t.name: [_score(row, t.scored_in, trials) for row in t.rows] for t in paper.tables}
    return write_page(out, paper, scores, trials, EPISODES, quick)


def _trials(training: Experiment, folder: Path, quick: bool) -> list[Trial]:
    settings = training.settings | {"run.evaluations": 4 if quick else 20}
    steps = QUICK_STEPS if quick else training.steps
    given = gather(None, settings, teams=training.teams, steps=steps)
    config = plan_run(training.algorithm, training.environment, given).config
    name = folder_for(folder, training.name, config)
    return [seed_trial(folder, name, config, s) for s in range(1 if quick else training.seeds)]


def _score(row: Entry, env: str | None, trials: Trials) -> Scores:
    """Returns each seed's measures. Wherever there are adversaries, they are the first team."""
    found, evaluator = [], None
    given = {key: x for key, x in row.training.settings.items() if key.startswith("env.")}
    for seed, trial in enumerate(trials[row.training.name]):
        policy, source, settings = open_for_play(trial.path, env, given | (row.settings or {}))
        evaluator = evaluator or Evaluator(source, source.spec, settings, EPISODES)
        first, *rest = policy.policies
        if isinstance(row.adversary, Experiment):
            first = open_for_play(trials[row.adversary.name][seed].path)[0].policies[0]
        elif row.adversary:
            first = RandomPolicy(first.team)
        played = evaluator.play((first, *rest), 0, Purpose.EVALUATE, settings.eval_sample)
        figures, summary = played.figures(), Run(trial.path).summary
        minutes = (summary["compile_seconds"] + summary["train_seconds"]) / 60
        returns = list(figures["return"].values())
        more = {TEAM_RETURN: sum(returns), FIRST_RETURN: returns[0], MINUTES: minutes}
        found.append(figures["metrics"] | more)
    return found
