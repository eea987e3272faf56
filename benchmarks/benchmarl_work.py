"""Times BenchMARL on one of speed.py's defaults, and prints its steps a second."""

import sys
import tempfile
from time import perf_counter

import torch
from benchmarl.algorithms import MaddpgConfig, MappoConfig, QmixConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import GruConfig, MlpConfig, SequenceModelConfig

EPISODE = 25
WARM_UP_ROLLOUTS = 2


class Stopwatch(Callback):
    def __init__(self):
        super().__init__()
        self.times = []

    def on_batch_collected(self, batch):
        self.times.append(perf_counter())


class NormalisedReLU(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:]).relu()


def main(work, rollouts):
    copies = 128 if work == "mappo" else 32
    rollout = copies * EPISODE
    config = ExperimentConfig.get_from_yaml()
    config.evaluation, config.render, config.create_json, config.loggers = False, False, False, []
    config.max_n_frames = (WARM_UP_ROLLOUTS + rollouts) * rollout
    config.prefer_continuous_actions = False
    config.on_policy_n_envs_per_worker = config.off_policy_n_envs_per_worker = copies
    config.on_policy_collected_frames_per_batch = rollout
    config.off_policy_collected_frames_per_batch = rollout
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 2, rollout // 8
    config.off_policy_n_optimizer_steps = rollout // (50 if work == "maddpg" else 128)
    config.off_policy_train_batch_size = 128 if work == "maddpg" else 20 * EPISODE
    config.off_policy_memory_size = 100_000

    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = EPISODE
    actor = critic = MlpConfig([128, 64], torch.nn.Linear, NormalisedReLU)
    if work == "qmix":  # it can't normalise the first layer, nor replay less than an episode
        gru = GruConfig.get_from_yaml()
        gru.hidden_size, gru.mlp_num_cells = 64, []
        actor = SequenceModelConfig([MlpConfig([], torch.nn.Linear, torch.nn.ReLU), gru], [128])
    algorithm = {"mappo": MappoConfig, "maddpg": MaddpgConfig, "qmix": QmixConfig}[work]
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm.get_from_yaml(), actor, 0, config, critic, [stopwatch]).run()
    timed = stopwatch.times[WARM_UP_ROLLOUTS - 1 :]
    print((len(timed) - 1) * rollout / (timed[-1] - timed[0]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
