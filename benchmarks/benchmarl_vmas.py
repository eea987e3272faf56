"""Trains BenchMARL's MAPPO on a VMAS scenario, as it comes, and prints its figures as JSON."""

import json
import sys
import tempfile
from time import perf_counter

EPISODES, EVALUATION_SEED = 1000, 12345


def main(scenario, steps, seed):
    started = perf_counter()  # covey's time counts its imports too
    import torch
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.models import MlpConfig
    from torchrl.envs.utils import ExplorationType, set_exploration_type

    config = ExperimentConfig.get_from_yaml()
    config.evaluation, config.render, config.create_json, config.loggers = False, False, False, []
    config.max_n_frames = steps
    task, model = VmasTask[scenario.upper()].get_from_yaml(), MlpConfig.get_from_yaml()
    with tempfile.TemporaryDirectory() as config.save_folder:
        experiment = Experiment(task, MappoConfig.get_from_yaml(), model, seed, config, model)
        experiment.run()
    seconds = perf_counter() - started

    env = task.get_env_fun(EPISODES, True, EVALUATION_SEED, "cpu")()
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        played = env.rollout(task.config["max_steps"], experiment.policy, break_when_any_done=False)
    done = played["next", "done"][..., 0]
    in_first_episode = (done.cumsum(1) - done.int()) == 0
    rewards = played["next", "agents", "reward"][..., 0].mean(-1)
    earned = (rewards * in_first_episode).sum(1).mean().item()
    print(json.dumps({"return": earned, "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
