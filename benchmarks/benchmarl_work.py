"""Times BenchMARL on one work of speed.py, and prints its steps a second. It has its own venv."""

import sys
import tempfile
from time import perf_counter

import torch
from benchmarl.algorithms import MaddpgConfig, MappoConfig, QmixConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import GruConfig, MlpConfig

COPIES, EPISODE = 80, 25
ROLLOUT = COPIES * EPISODE
WARM_UP_ROLLOUTS = 2


class Stopwatch(Callback):
    def __init__(self):
        super().__init__()
        self.times = []

    def on_batch_collected(self, batch):
        self.times.append(perf_counter())


def main(work, rollouts):
    config = ExperimentConfig.get_from_yaml()
    config.evaluation, config.render, config.create_json, config.loggers = False, False, False, []
    config.max_n_frames = (WARM_UP_ROLLOUTS + rollouts) * ROLLOUT
    config.prefer_continuous_actions = work == "B"
    config.on_policy_n_envs_per_worker = config.off_policy_n_envs_per_worker = COPIES
    config.on_policy_collected_frames_per_batch = ROLLOUT
    config.off_policy_collected_frames_per_batch = ROLLOUT
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 4, ROLLOUT // 4
    config.off_policy_n_optimizer_steps = ROLLOUT // 100
    config.off_policy_train_batch_size = 1024 if work == "B" else 32 * EPISODE
    config.off_policy_memory_size = 100_000

    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = EPISODE
    actor = critic = MlpConfig([64, 64], torch.nn.Linear, torch.nn.ReLU)
    if work == "Q":
        actor = GruConfig.get_from_yaml()
        actor.hidden_size, actor.mlp_num_cells = 64, [64]
    algorithm = {"A": MappoConfig, "B": MaddpgConfig, "Q": QmixConfig}[work].get_from_yaml()
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm, actor, 0, config, critic, [stopwatch]).run()
    timed = stopwatch.times[WARM_UP_ROLLOUTS - 1 :]
    print((len(timed) - 1) * ROLLOUT / (timed[-1] - timed[0]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
