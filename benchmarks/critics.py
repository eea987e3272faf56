"""MAPPO on simple_spread with an MLP critic and with a GAT critic: return, speed and memory."""

import argparse

from measure import train


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, nargs="+", default=[3, 6, 12])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--steps", default="200k")
    arguments = parser.parse_args()
    small = "algo.network=mlp algo.hidden=[64,64] algo.layer_norm=false run.num_envs=32"
    small += " algo.critic_sees_number=false run.evaluations=1 run.eval_episodes=500"
    for agents in arguments.agents:
        for critic in ("mlp", "gat"):
            line = f"mappo simple_spread env.N={agents} algo.critic={critic} {small}"
            for seed in arguments.seeds:
                run = train(f"{line} --steps {arguments.steps} --seed {seed}", cold=False)
                print(
                    f"{agents} agents, {critic}, seed {seed}: "
                    f"return {run['evaluation']['return']['agent_0']:.1f}, "
                    f"{run['steps_per_second']:,.0f} steps/s, {run['peak_megabytes']:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
