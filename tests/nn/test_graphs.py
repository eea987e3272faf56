import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import bools, floats, team_of

from covey.learners.critic import make_critic
from covey.learners.ddpg.settings import MADDPGSettings
from covey.learners.preprocessor import Preprocessor
from covey.nn.critics import CriticInput
from covey.nn.graph import Graph, GraphAttention, GraphConvolution, nearest_neighbours
from covey.nn.networks import GCN, Inputs

KEY = jax.random.key(0)
LINE = floats([0], [1], [3], [7])
EVERYONE = bools(1, 1, 1, 1)


def with_weights(layer, name, weight):
    return eqx.tree_at(lambda layer: getattr(layer, name).weight, layer, weight)


def edges(position, present, k):
    """[i][j] is whether agent i hears agent j."""
    layer = with_weights(GraphConvolution(len(present), KEY), "message", jnp.eye(len(present)))
    return (layer(jnp.eye(len(present)), nearest_neighbours(position, present, k)) > 0).tolist()


def test_each_agent_hears_itself_and_its_nearest():
    expected = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]]
    assert edges(LINE, EVERYONE, 1) == expected
    assert edges(LINE, EVERYONE, 2)[3] == [0, 1, 1, 1]


def test_the_absent_are_nobodys_neighbours():
    expected = [[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]
    assert edges(LINE, bools(1, 0, 1, 0), 2) == edges(LINE, bools(1, 0, 1, 0), 3) == expected


def test_without_positions_the_graph_is_full():
    assert np.all(edges(LINE[:, :0], EVERYONE, 1))


def test_convolution_matches_a_case_worked_by_hand():
    layer = with_weights(GraphConvolution(1, KEY), "message", floats([2]))
    assert layer(LINE, nearest_neighbours(LINE, EVERYONE, 1))[:, 0].tolist() == [1, 1, 4, 10]


def test_attention_matches_a_case_worked_by_hand():
    # Head 0 scores a speaker by ln(3) times its first feature; head 1 scores all alike.
    layer = with_weights(GraphAttention(2, 2, KEY), "message", jnp.eye(2))
    layer = with_weights(layer, "scores", floats([0, 0, np.log(3), 0], [0, 0, 0, 0]))
    nodes = floats([0, 4], [1, 8], [-5, 2])
    graph = Graph(EVERYONE[:3], np.array([[0, 1], [1, 0], [2, 0]]), bools([1, 1], [1, 0], [1, 1]))
    heard = layer(nodes, graph)
    # The leaky ReLU turns -5 ln(3) into -ln(3), so the last row's odds are 1 to 1/3.
    np.testing.assert_allclose(heard, [[0.75, 6], [1, 8], [-1.25, 3]], rtol=1e-6)
    full = layer(nodes, Graph(bools(1, 1, 0)))
    np.testing.assert_allclose(full, [[0.75, 6], [0.75, 6], [-5, 2]], rtol=1e-6)


@pytest.mark.parametrize(
    "make", [lambda: GraphConvolution(8, KEY), lambda: GraphAttention(8, 2, KEY)]
)
def test_layers_are_permutation_equivariant_and_finite_for_loners(make):
    random = np.random.default_rng(0)
    layer = jax.jit(make)()
    apply = jax.jit(lambda x, at, present: layer(x, nearest_neighbours(at, present, 2)))
    for share in (0.0, 0.2, 0.7, 1.0):
        nodes, position = floats(*random.normal(size=(6, 8))), floats(*random.random((6, 2)))
        present, order = bools(*(random.random(6) < share)), random.permutation(6)
        heard = apply(nodes, position, present)
        assert np.isfinite(heard).all()
        np.testing.assert_allclose(
            apply(nodes[order], position[order], present[order]), heard[order], atol=1e-5
        )


@pytest.mark.parametrize("residual", [True, False])
def test_between_rounds_agents_that_all_hear_all_keep_their_own_codes(residual):
    """The first round says 0, so without its own code an agent has nothing to say in the second."""
    team, settings = team_of(["a_0", "a_1"]), {"graph_layers": 2, "graph_residual": residual}
    preprocessor = Preprocessor(team, MADDPGSettings(hidden=(8, 8), **settings))
    network = GCN(preprocessor.network_spec({"a": 2}, {"a": 1}, 1.0), KEY)
    network = eqx.tree_at(lambda x: x.layers[0].message.weight, network, jnp.zeros((8, 8)))
    here, carry = jnp.ones((1, 1, 2), bool), network.initial_carry(1)

    def first_agents(second_sees):
        seen = {"a": floats([[1, 2], [second_sees, 1]])[None]}
        return network(carry, Inputs(seen, ~here, here, jnp.zeros((1, 1, 2, 0))))[1]["a"][0, 0, 0]

    assert (first_agents(3) != first_agents(-3)) == residual


def critic_for(agents, **settings):
    team = team_of([f"agent_{i}" for i in range(agents)])
    return lambda: make_critic(
        Preprocessor(team, MADDPGSettings(hidden=(8, 8), **settings)), True, KEY
    )


def random_scene(agents):
    observed, actions = np.float32(np.random.default_rng(0).normal(size=(2, 1, 3, agents, 2)))
    present = jnp.ones((1, 3, agents), bool)
    global_state = jnp.concatenate([observed.reshape(1, 3, -1), ~present], -1)
    return CriticInput({"agent": observed}, {"agent": actions}, global_state, ~present, present)


@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_a_shared_graph_critic_ignores_the_agents_order_and_number(kind):
    critic = jax.jit(critic_for(5, critic=kind, critic_sees_number=False))()
    critic_input, order = random_scene(5), np.array([3, 0, 4, 1, 2])
    observed, actions = jax.tree.map(lambda x: x[:, :, order], critic_input[:2])
    values = jax.jit(lambda critic_input: critic.values(critic_input))
    shuffled = values(critic_input._replace(observed=observed, actions=actions))
    np.testing.assert_allclose(shuffled, values(critic_input)[..., order], atol=1e-6)
    larger = jax.eval_shape(critic_for(30, critic=kind, critic_sees_number=False))
    assert [x.shape for x in jax.tree.leaves(larger)] == [x.shape for x in jax.tree.leaves(critic)]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", ["mlp", "gat"])
def test_only_an_agents_own_action_carries_a_gradient_to_its_value(kind, shared):
    critic = jax.jit(critic_for(3, critic=kind, shared_critic=shared))()
    critic_input = random_scene(3)

    @jax.jit
    def q_with_own_action(actions):
        return critic.q_with_own_action(critic_input, {"agent": actions}).sum((0, 1))

    slopes = abs(jax.jacobian(q_with_own_action)(critic_input.actions["agent"])).sum((1, 2, 4))
    assert (slopes > 0).tolist() == np.eye(3, dtype=bool).tolist()
    unchanged = jax.jit(type(critic).values)(critic, critic_input).sum((0, 1))
    np.testing.assert_allclose(
        q_with_own_action(critic_input.actions["agent"]), unchanged, atol=1e-5
    )


@pytest.mark.parametrize(("kind", "shared"), [("mlp", True), ("mlp", False), ("gcn", True)])
def test_a_dueling_critic_adds_the_output_of_each_agents_own_choice(kind, shared):
    def fill(path, x):  # only the biases of the outputs are left, and they count from 0
        is_output = jax.tree_util.keystr(path).endswith("bias") and x.shape[-1] != 8
        return np.zeros(x.shape, "f") + is_output * np.arange(x.shape[-1], dtype="f")

    make = critic_for(2, critic=kind, shared_critic=shared)
    critic = jax.tree.map_with_path(fill, jax.eval_shape(make))
    chosen = {"agent": np.broadcast_to(np.eye(2, dtype="f"), (1, 3, 2, 2))}
    values = jax.jit(type(critic).values)(critic, random_scene(2)._replace(actions=chosen))
    expected = {("mlp", True): [0 + 2, 1 + 5], ("mlp", False): [1 + 4] * 2, ("gcn", True): [1, 2]}
    assert values[0, 0].tolist() == expected[kind, shared]


def test_a_critic_with_neighbours_is_deaf_to_the_far():
    critic = jax.jit(critic_for(4, critic="gat", critic_neighbours=1))()
    scene = random_scene(4)._replace(position=jnp.broadcast_to(LINE, (1, 3, 4, 1)))
    slopes = jax.jit(jax.grad(lambda x: critic.values(scene._replace(observed=x))[..., 3].sum()))
    assert slopes(scene.observed)["agent"].any((0, 1, 3)).tolist() == [0, 0, 1, 1]
