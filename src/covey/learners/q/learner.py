"""Q-learning on replayed sequences, through a mixer or without one."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covey.errors import InputError
from covey.learners import losses
from covey.learners.actor import actor_parts
from covey.learners.base import Metrics
from covey.learners.batches import Context, Minibatch
from covey.learners.decisions import at_next
from covey.learners.off_policy import OffPolicyLearner, UpdateBatch
from covey.learners.optimise import Optimiser, linear_schedule
from covey.learners.parts import make_part
from covey.learners.policy import TeamPolicy
from covey.learners.preprocessor import Preprocessor
from covey.learners.q.policy import GreedyPolicy, action_values
from covey.learners.q.settings import IQLSettings, QMIXSettings, VDNSettings
from covey.learners.replay import ReplayBatch, Window
from covey.learners.settings import is_central
from covey.nn import heads
from covey.nn.encoders import Encoder
from covey.nn.mixers import SumMixer
from covey.nn.networks import ByGroup, Inputs, Network
from covey.types import Clock, Team, Tree

LONGEST_WHOLE_EPISODE = 200
DEFAULT_WINDOW = 32
# A wide gap slows a change of mind, so late payoffs first get time to reach their causes.
GAP_WIDENS = 1000, 3000  # between these updates
SMALL_TD_LOSS = 0.1


class Model(NamedTuple):
    network: Network
    mixer: Any
    encoder: Encoder | None = None  # of the images that the mixer reads

    def state(self, global_state: Array, inputs: Inputs, rows: slice) -> Array:
        """The mixer reads these rows of the global state, with the codes of any images.

        `inputs` may begin with a burn-in, which `global_state` lacks.
        """
        if not (self.encoder and inputs.images):
            return global_state[rows]
        pixels = jax.tree.map(lambda x: x[-len(global_state) :][rows], inputs.images.pixels)
        return self.encoder.extend(global_state[rows], pixels)


class QTraining(NamedTuple):
    mixer: Any
    encoder: Encoder | None
    target: Model | None
    optimiser: Tree


class Choices(NamedTuple):
    """Each agent's action values, with the action whose value is wanted."""

    values: ByGroup
    masks: ByGroup
    discrete: ByGroup
    counted: Array  # bool [..., the team's agents]; the others' values are 0

    def chosen(self, team: Team) -> Array:
        each = [
            heads.chosen(g.action, self.values[g.name], self.discrete[g.name]) for g in team.groups
        ]
        return jnp.where(self.counted, jnp.concatenate(each, -1), 0)

    def greedy(self, team: Team, values: ByGroup) -> "Choices":
        """Replace the actions by the legal ones that `values` rate highest."""
        legal = {g: heads.mask_logits(values[g.name], self.masks.get(g.name)) for g in team.groups}
        return self._replace(
            discrete={g.name: heads.best_choices(g.action, x) for g, x in legal.items()}
        )


class QLearner(OffPolicyLearner):
    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        for group in team.groups:
            if group.action.continuous:
                raise InputError(
                    f"Q-learners need discrete actions, and those of {group.name} are "
                    "continuous. Use mappo, ippo, maddpg, matd3, ddpg or masac."
                )
        if settings.mixer and team.spec.turn_based:
            raise InputError(
                "A mixer joins the values of agents that act at once, and in a turn-based game "
                "only one acts at a time. Use iql, ippo or mappo."
            )
        if settings.mixer and not team.is_on_one_side:
            raise InputError(
                f"A mixer learns one reward for its team, but the roles {team.name} are on "
                "opposing sides. Give each side a team of its own, or use iql, mappo or maddpg."
            )
        self.pools_rewards = bool(settings.mixer)
        self.optimiser = Optimiser(settings, settings.learning_rate, settings.optimiser)

    def td_target(
        self, reward: Array, discount: Array, next_value: Array, batch: Minibatch
    ) -> Array:
        """The target for each decision's value: by default, its lambda-return."""
        returns = batch.lambda_returns(reward, discount, next_value, self.settings.td_lambda)
        return returns - batch.gaps

    def td_loss(self, value: Array, target: Array, batch: Minibatch) -> Array:
        """The loss of each value against its target."""
        penalty = losses.huber_loss if self.settings.loss == "huber" else losses.squared_loss
        return penalty(value - target)

    def new_policy(self, key: Array) -> GreedyPolicy:
        s = self.settings
        parts = actor_parts(self.team, s, lambda group: group.action.choices + s.dueling, 0.3, key)
        return GreedyPolicy(*parts, jnp.float32(s.epsilon_start), jnp.bool(s.warmup > 0))

    def new_mixer(self, preprocessor: Preprocessor, key: Array) -> Any:
        return SumMixer()

    def start_training(self, policy: GreedyPolicy, key: Array) -> QTraining:
        s, preprocessor, encoder = self.settings, policy.preprocessor, None
        mixer = self.new_mixer(preprocessor, key) if s.mixer else None
        if is_central(type(s)) and not preprocessor.state_size:
            encoder = preprocessor.encoder(everyones=True, key=key)
        model = Model(policy.network, mixer, encoder)
        return QTraining(mixer, encoder, model, self.optimiser.init(model))

    def exploration(self, clock: Clock) -> Array:
        s = self.settings
        return linear_schedule(s.epsilon_start, s.epsilon_end, clock.progress / s.epsilon_fraction)

    def window(self, peers: Sequence[TeamPolicy], rows: int) -> Window:
        s, longest = self.settings, self.rows_for(self.team.spec.max_steps)
        # In a shorter ring, an episode's start would be overwritten before its end was drawn.
        if not s.window and 0 < longest <= LONGEST_WHOLE_EPISODE and rows >= 2 * (longest + 1):
            # A sequence isn't padded after a short episode: it runs on into the next ones.
            return Window(0, longest, whole_episode=True)
        before = s.history - 1 + (s.burn_in if s.has_memory else 0)
        return Window(self.rows_for(before), s.window or DEFAULT_WINDOW)

    def learn(
        self, policy: GreedyPolicy, training: QTraining, given: UpdateBatch
    ) -> tuple[Network, QTraining, Metrics]:
        s, preprocessor, batch = self.settings, policy.preprocessor, given.batch
        history = (batch.carry or policy.initial_carry(batch.acted.shape[1])).history
        _, observed = preprocessor.observe(history, batch.frames)
        inputs = preprocessor.inputs(observed, batch.frames)
        state = preprocessor.critic_input(observed, batch.frames, given.state_stats).global_state
        rows = len(batch.acted) + 1
        frames, global_state = jax.tree.map(lambda x: x[-rows:], (batch.frames, state))
        batch = batch._replace(frames=frames)

        model = Model(policy.network, training.mixer, training.encoder)
        gap = s.action_gap * jnp.interp(given.number, jnp.array(GAP_WIDENS), jnp.array([0.0, 1.0]))
        gradients, metrics = jax.grad(self.loss, has_aux=True)(
            model, training.target, inputs, global_state, batch, given.context, gap
        )
        progress = given.context.progress
        model, optimiser = self.optimiser.step(model, gradients, training.optimiser, progress)
        if target := training.target:
            due = (given.number + 1) % s.target_interval == 0
            target = optax.incremental_update(model, target, s.tau * due)
        return model.network, QTraining(model.mixer, model.encoder, target, optimiser), metrics

    def loss(
        self,
        model: Model,
        target: Model | None,
        inputs: Inputs,
        global_state: Array,
        batch: ReplayBatch,
        context: Context,
        gap: Array | float = 0,
    ) -> tuple[Array, Metrics]:
        """`inputs` may start before `batch` does: those rows are the burn-in."""
        s, team, step = self.settings, self.team, batch.frames.step
        values = target_values = self._values(model.network, inputs, batch)
        if target:
            target_values = self._values(target.network, inputs, batch)
        selector = target_values if target and not s.double_q else values

        now, then = slice(None, -1), slice(1, None)
        discrete = {name: action.discrete for name, action in batch.actions.items()}
        taken = Choices(
            _rows(values, now), _rows(step.masks, now), discrete, team.take(batch.acted)
        )
        present = team.take(step.present[then])
        best = Choices(_rows(target_values, then), _rows(step.masks, then), {}, present)
        best = best.greedy(team, _rows(selector, then))  # double Q-learning
        value = self.value(model.mixer, taken, model.state(global_state, inputs, now))
        target = target or model
        later = self.value(target.mixer, best, target.state(global_state, inputs, then))

        made, reward, discount, span = batch.decisions
        features = _rows(inputs.features, slice(-len(global_state), -1))
        hook_batch = context.batch(
            *(model.network, features, batch.actions, taken.masks, taken.counted, made),
            outputs=taken.values,
            values=value,
            spans=span,
            next_outputs=best.values,
            next_masks=best.masks,
        )
        if s.action_gap:  # advantage learning (Bellemare et al. 2016)
            # Gaps that the online network measured would feed on themselves, and diverge.
            old = taken._replace(values=_rows(target_values, now))
            worth = partial(self.value, target.mixer, state=target.state(global_state, inputs, now))
            gaps = worth(old.greedy(team, old.values)) - worth(old)
            hook_batch = hook_batch._replace(gaps=gap * gaps)
        returns = self.checked_td_target(reward, discount, at_next(later, span), hook_batch)
        loss, metrics = self.td_regression([value], returns, batch.weights, hook_batch)
        extra = self.extra_losses(context, hook_batch._replace(returns=returns))
        penalty, more = self._conservative_term(hook_batch, self._penalty_size(loss, context))
        return sum(extra.values(), loss + penalty), metrics | {"loss": loss} | more | extra

    def value(self, mixer: Any, choices: Choices, state: Array) -> Array:
        """A mixer gives the team's value [..., 1]. Without one, each agent has its own."""
        values = choices.chosen(self.team)
        return mixer(values, state)[..., None] if mixer else values

    def _penalty_size(self, td_loss: Array, context: Context) -> Array:
        """Until an episode terminates, TD errors feed on themselves, and would drown the penalty.

        A penalty that fades is meant to give way to them.
        """
        is_fixed = context.state.has_terminated | bool(self.settings.conservative_fraction)
        return jnp.where(is_fixed, 1, jax.lax.stop_gradient(td_loss / SMALL_TD_LOSS).clip(1))

    def _values(self, network: Network, inputs: Inputs, batch: ReplayBatch) -> ByGroup:
        """Action values for the batch's rows. Any before them warm the memory, without gradient."""
        rows, size = batch.frames.fresh.shape[:2]
        carry = batch.carry.network if batch.carry else network.initial_carry(size)
        if len(inputs.fresh) > rows:
            carry, _ = jax.lax.stop_gradient(network)(carry, _rows(inputs, slice(None, -rows)))
        _, outputs = network(carry, _rows(inputs, slice(-rows, None)))
        return {g.name: action_values(g.action, outputs[g.name]) for g in self.team.groups}


class IQL(QLearner):
    """Q-learning by each agent on its own."""

    Settings = IQLSettings


class VDN(QLearner):
    """Q-learning on the sum of the agents' values."""

    Settings = VDNSettings


class QMIX(QLearner):
    """Q-learning through a monotonic mixer."""

    Settings: ClassVar[Any] = QMIXSettings

    def new_mixer(self, preprocessor: Preprocessor, key: Array) -> Any:
        s, sizes = self.settings, (self.team.size, preprocessor.global_state_size)
        views: dict[str, Any] = {}
        if s.has_trait("mixer", "reads_entities"):
            views = {"team": self.team, "layouts": preprocessor.layouts}
        return make_part("mixer", s, *sizes, s.mixer_width, key, **views)


def _rows(tree: Tree, rows: slice) -> Tree:
    return jax.tree.map(lambda x: x[rows], tree)
