"""Users' changes to algorithms, networks and critics, right and wrong."""

import equinox as eqx
import jax
import jax.numpy as jnp

from covey import extend


class Hooked:
    """Every hook at once. Its extra loss pulls the first output up, and the others down."""

    def rewards(self, state, rollout):
        return 0 * super().rewards(state, rollout) + 2

    def extra_loss(self, state, batch):
        gap = batch.outputs["agent"] - state.extra["goal"]
        return 100 * extend.masked_mean(jnp.square(gap).sum(-1), batch.acted)

    def init_extra(self, state, rollout, key):
        return {"goal": jnp.array([3.0, -3.0]), "rollouts": 0}

    def update_extra(self, state, rollout, key):
        return state.extra | {"rollouts": state.extra["rollouts"] + 1}

    def metrics(self, state, rollout):
        return {"paid": rollout.reward.max(), "rollouts": state.extra["rollouts"]}


class HookedPPO(Hooked, extend.IPPO):
    pass


class HookedHAPPO(Hooked, extend.HAPPO):
    pass


class HookedQ(Hooked, extend.IQL):
    pass


class HookedSAC(Hooked, extend.ISAC):
    pass


class Patient(extend.MAPPO):
    """It looks far ahead."""

    class Settings(extend.MAPPO.Settings):
        gamma: float = 0.999


class Scaled(extend.Network):
    """One linear layer. As a critic, it also reads the global state."""

    class Settings(extend.Settings):
        scale: float = 1.0
        """What its outputs are multiplied by."""

    layers: dict
    scale: float = eqx.field(static=True)

    def __init__(self, spec, key, settings):
        sizes = {name: size + spec.state_size for name, size in spec.inputs.items()}
        self.layers = {name: extend.Linear(n, spec.outputs[name], key) for name, n in sizes.items()}
        self.scale = settings.scale

    def __call__(self, carry, inputs):
        outputs = {}
        for name, x in inputs.features.items():
            if inputs.state is not None:
                x = x, inputs.state[..., None, :].repeat(x.shape[-2], -2)
            outputs[name] = self.scale * self.layers[name](x)
        return carry, outputs


class Clashing(Scaled):
    class Settings(extend.Settings):
        gamma: float = 0.5


class Orphan(extend.MAPPO):
    class Settings(extend.Settings):
        bonus: float = 0.0


class Misspelt(extend.MAPPO):
    def reward(self, state, rollout):
        return rollout.reward + 1


class TeamReward(extend.MAPPO):
    def rewards(self, state, rollout):
        return rollout.reward.sum(-1)


class Unsummed(extend.MAPPO):
    def extra_loss(self, state, batch):
        return batch.outputs["agent"]


class Growing(extend.MAPPO):
    def update_extra(self, state, rollout, key):
        return jnp.zeros(3)


class Branching(extend.MAPPO):
    def rewards(self, state, rollout):
        return rollout.reward if rollout.reward.sum() > 0 else -rollout.reward


class Curved(extend.MAPPO):
    def extra_loss(self, state, batch):
        mlp = batch.network.torsos["agent"].torso.mlp
        return jnp.square(jax.grad(lambda x: mlp(x).sum())(batch.features["agent"])).mean()


class Forgetful(extend.MAPPO):
    def extra_loss(self, state, batch):
        jnp.square(batch.outputs["agent"]).mean()


class Functional(extend.MAPPO):
    def init_extra(self, state, rollout, key):
        return eqx.nn.MLP(1, 1, 4, 1, key=key)


class Helpful(extend.MAPPO):
    def loss(self, predictor):
        return 0.0


class Unhooked(extend.MAPPO):
    def explore(self, outputs, batch):
        explore = super().explore(outputs, batch)
        return explore + batch["explore"]


class Averaged(extend.MAPPO):
    def policy_loss(self, ratio, advantage, batch):
        return -(ratio * advantage).mean()


class Plain(extend.Network):
    """A copy of the built-in MLP, as a user would write it."""

    uses_positions = False
    mlps: dict

    def __init__(self, spec, key):
        self.mlps = {
            name: extend.MLP(
                (size, *spec.hidden, spec.outputs[name]),
                jax.random.split(jax.random.fold_in(key, i), 3)[0],
                spec.gain,
                spec.layer_norm,
            )
            for i, (name, size) in enumerate(spec.inputs.items())
        }

    def __call__(self, carry, inputs):
        return carry, {name: self.mlps[name](x) for name, x in inputs.features.items()}


class Answering(extend.JointNetwork):
    """Each agent reads its own observation, and the sum of the actions before its own."""

    uses_positions = False
    head: extend.Linear
    value: extend.Linear

    def __init__(self, spec, key):
        self.team, size = spec.team, spec.inputs["agent"]
        width = spec.team.groups[0].action.width
        self.head = extend.Linear(size + width, spec.outputs["agent"] - 1, key)
        self.value = extend.Linear(size, 1, key)

    def __call__(self, carry, inputs):
        seen, taken = inputs.features["agent"], inputs.actions["agent"]
        before = jnp.tri(taken.shape[-2], k=-1) @ jnp.where(inputs.present[..., None], taken, 0)
        return carry, {"agent": jnp.concatenate([self.head((seen, before)), self.value(seen)], -1)}
