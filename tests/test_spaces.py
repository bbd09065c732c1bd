"""Any observation space that can be flattened, actions of several parts, and masks."""

from functools import partial

import eligo
import gymnasium
import numpy as np
import pandas
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

LEAVES = st.sampled_from(
    [
        Discrete(3, start=-1),
        MultiDiscrete([[2, 3], [4, 2]], start=[[5, 0], [-2, 1]]),
        MultiBinary([2, 2]),
        Box(-3, 5, (2, 1)),
        Box(0, 9, (), np.int16),
        Box(1e6, 1e6 + 1, (1,), np.float64),
        Box(0, 1, (2,), bool),
    ]
)
NESTED = st.recursive(
    LEAVES,
    lambda parts: st.lists(parts, min_size=1, max_size=3).flatmap(
        lambda some: st.sampled_from([Tuple(some), Dict(list(zip("zab", some, strict=False)))])
    ),
    max_leaves=4,
).filter(lambda space: not isinstance(space, Discrete))
SMALL = {"num_envs": 2, "batch_steps": 64}
POLICY_GRADIENT = [
    eligo.ActorCritic,
    partial(eligo.ActorCritic, n_step=3),
    eligo.Reinforce,
    partial(eligo.BatchReinforce, batch_steps=128),
    partial(eligo.BatchActorCritic, **SMALL),
    partial(eligo.PPO, **SMALL),
    partial(eligo.QProp, **SMALL),
]
LEARNERS = [
    *POLICY_GRADIENT,
    eligo.AllActions,
    eligo.Sarsa,
    partial(eligo.Sarsa, expected=True, temperature=1),
    eligo.QLearning,
    partial(eligo.DQN, warmup=100, epsilon=eligo.Schedule(1, 0, 2000)),
    partial(eligo.DQN, warmup=100, epsilon=eligo.Schedule(1, 0, 2000), double=False, n_step=1),
]


def reordered(obs):
    if isinstance(obs, dict):
        return {key: reordered(obs[key]) for key in reversed(obs)}
    return tuple(map(reordered, obs)) if isinstance(obs, tuple) else obs


class Samples(gymnasium.Env):
    """Shows samples of its space, and pays what `reward` makes of the last one and the action."""

    def __init__(self, space, actions=None, reward=lambda obs, action: 0.0):
        self.observation_space, self.action_space = space, actions or Discrete(2)
        self.reward, self.shown = reward, []

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.show(), {}

    def show(self):
        self.shown.append(self.observation_space.sample())
        return reordered(self.shown[-1])

    def step(self, action):
        assert action in self.action_space
        reward = self.reward(self.shown[-1], action)
        return self.show(), reward, len(self.shown) % 5 == 0, False, {}


@given(NESTED)
def test_identity_is_gymnasiums_flatten_whatever_the_order_of_a_dict(space):
    policy = eligo.SoftmaxPolicy(space, Discrete(2), eligo.Identity(), dtype="float64")
    env = Samples(space)
    batch = eligo.Collector(env, policy, seed=0).collect(steps=4)
    seen = env.shown[:4]
    expected = [np.append(spaces.flatten(space, obs), 1) for obs in seen]
    together = gymnasium.vector.utils.concatenate(
        space, seen, gymnasium.vector.utils.create_empty_array(space, 4)
    )
    for form in (batch.obs[:, 0], seen, together):
        assert np.array_equal(policy.features(form), expected)
    assert np.array_equal(policy.features(reordered(seen[0])), expected[0])


@given(NESTED, st.sampled_from(LEARNERS))
def test_every_learner_takes_every_space(space, learner):
    agent = learner(lambda: Samples(space, reward=lambda obs, action: action), seed=0)
    agent.learn(256)
    assert agent.predict(space.sample()) in agent.action_space
    assert agent.critic.weights.any()


@pytest.mark.parametrize("learner", [eligo.ActorCritic, partial(eligo.PPO, **SMALL)])
def test_each_part_of_an_observation_is_learned_from(learner):
    space = Dict(
        side=Discrete(2, start=7), rest=Tuple([MultiBinary(2), Box(1e6, 1e6 + 1, (), float)])
    )

    def reward(obs, action):
        return float(action == (obs["rest"][1] > 1e6 + 0.5) ^ (obs["side"] == 7))

    agent = learner(lambda: Samples(space, reward=reward), gamma=0, seed=0)
    agent.learn(6000)
    assert agent.evaluate(steps=500, deterministic=True) > 0.9


def test_text_is_flattened_as_gymnasium_does():
    space = spaces.Text(3, charset="abc")
    agent = eligo.ActorCritic(Samples(space), features=eligo.Identity(), seed=0)
    agent.learn(20)
    assert np.array_equal(agent.actor.features("ca")[:-1], spaces.flatten(space, "ca"))


def test_discrete_parts_default_to_one_feature_for_each_combination():
    agent = eligo.ActorCritic("Blackjack-v1", seed=0)
    assert "OneHot()" in repr(agent)
    states = np.indices([32, 11, 2]).reshape(3, -1).T
    assert np.array_equal(agent.critic.features(states), np.eye(704))
    with pytest.raises(ValueError, match="whole number from 0 to 10, got 11 for input 1"):
        agent.predict((4, 11, 0))


def test_each_part_of_an_action_has_its_own_softmax():
    actions = MultiDiscrete([2, 3], start=[4, -1])
    policy = eligo.SoftmaxPolicy(Discrete(1), actions, seed=0, dtype="float64")
    policy.weights = np.log([[1], [3], [1], [1], [2]])
    assert np.allclose(policy.probs(0), [0.25, 0.75, 0.25, 0.25, 0.5])
    assert np.isclose(policy.log_prob(0, [5, 1]), np.log(0.75 * 0.5))
    assert np.allclose(policy.eligibility(0, [5, -1]).ravel(), [-0.25, 0.25, 0.75, -0.25, -0.5])
    assert np.isclose(policy.entropy(0, mask=[1, 0, 1, 1, 0]), np.log(2))
    assert np.allclose(policy.sample([0] * 10_000).mean(axis=0), [4.75, 0.25], atol=0.04)
    with pytest.raises(ValueError, match="at least one action"):
        policy.probs(0, mask=[1, 1, 0, 0, 0])


@pytest.mark.parametrize("learner", POLICY_GRADIENT)
@pytest.mark.parametrize("actions", [MultiDiscrete([3, 2], start=[-1, 5]), MultiBinary(2)])
def test_actions_of_several_parts_are_learned(learner, actions):
    best = np.array([[-1, 6], [1, 5]] if isinstance(actions, MultiDiscrete) else [[0, 1], [1, 0]])
    env = partial(Samples, Discrete(2), actions, lambda obs, action: np.sum(action == best[obs]))
    agent = learner(env, gamma=0, seed=0)
    agent.learn(3000)
    assert np.array_equal(agent.predict([0, 1], deterministic=True), best)
    assert agent.predict(0) in actions


class Doors(gymnasium.Env):
    """Action a pays a, but in state s only those up to s are allowed, less one at random."""

    observation_space, action_space = Discrete(4), Discrete(4, start=0)

    def __init__(self, by_method=False, spoil=None):
        self.by_method, self.spoil = by_method, spoil

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def show(self):
        self.s = int(self.np_random.integers(1, 3))
        self.mask = (np.arange(4) <= self.s).astype(np.int8)
        shown = self.spoil if self.t == 3 and self.spoil is not None else self.mask
        return self.s, {} if self.by_method else {"action_mask": shown}

    def action_masks(self):
        return self.mask.astype(bool)

    def step(self, action):
        assert self.mask[action]
        self.t += 1
        obs, info = self.show()
        return (
            obs,
            float(action),
            self.t == 6,
            False,
            info if self.t < 6 else {"action_mask": [0] * 4},
        )


@pytest.mark.parametrize("by_method", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_masked_learner_keeps_to_the_mask_in_acting_and_evaluating(learner, by_method):
    agent = learner(lambda: gymnasium.Wrapper(Doors(by_method)), masked=True, gamma=0.5, seed=0)
    agent.learn(4000)
    assert agent.evaluate(100, deterministic=True).mean() == pytest.approx(9, abs=0.5)
    assert agent.predict(2, mask=[1, 0, 0, 0]) == 0
    with pytest.raises(ValueError, match="predict needs mask"):
        agent.predict(2)


@pytest.mark.parametrize(
    "learner",
    [
        partial(eligo.QLearning, epsilon=0.5, lam=0),
        partial(eligo.Sarsa, expected=True, epsilon=0.5, lam=0),
        eligo.AllActions,
        partial(eligo.DQN, features=eligo.OneHot(), n_step=1, target_every=50),
        partial(eligo.DQN, features=eligo.OneHot(), n_step=1, target_every=50, double=False),
    ],
)
def test_a_masked_action_is_in_no_target(learner):
    agent = learner(Doors, masked=True, gamma=0.5, seed=0)
    agent.critic.weights = [[0], [0], [0], [1000]]
    if learner is eligo.AllActions:
        agent.actor.weights = [[0], [0], [0], [50]]
    agent.learn(5000)
    assert 2 < agent.critic(2, 2) < 5


def test_a_batch_has_the_masks_of_native_taxi():
    agent, taxi = eligo.ActorCritic("Taxi-v4", masked=True), gymnasium.make("Taxi-v4").unwrapped
    assert agent.native
    collector = eligo.Collector("Taxi-v4", agent.actor, masked=True, num_envs=19, seed=0)
    for batch in (collector.collect(steps=30), collector.collect(episodes=3)):
        for obs, masks in ((batch.obs, batch.masks), (batch.next_obs, batch.next_masks)):
            assert np.array_equal(masks.reshape(-1, 6), [taxi.action_mask(s) for s in obs.ravel()])
        assert np.allclose(batch.log_probs, -np.log(batch.masks.sum(axis=-1)))
        assert np.take_along_axis(batch.masks, batch.actions[..., None], -1).all()


def test_a_mask_for_several_parts_may_be_a_tuple():
    class Parts(Samples):
        def action_masks(self):
            return np.int8([0, 1]), np.int8([0, 0, 1])

    env = Parts(Box(-1, 1, (1,)), MultiDiscrete([2, 3]), lambda obs, action: action @ [10, 1])
    agent = eligo.ActorCritic(env, masked=True)
    assert agent.evaluate(steps=50) == 12
    assert agent.predict([0], mask=env.action_masks()).tolist() == [1, 2]


def test_a_log_of_nested_observations_is_read_by_name():
    space = Dict({"stock": Discrete(9), "day": Discrete(7)})
    frame = pandas.DataFrame({"stock": [8, 5], "day": [1, 2]})
    rest = {"episode": [0, 0], "actions": [0, 1], "rewards": [0, 0], "observation_space": space}
    for obs in (frame, frame.to_dict("records")):
        assert eligo.Batch.from_rows(obs=obs, **rest).obs[:, 0].tolist() == [[1, 8], [2, 5]]
    with pytest.raises(ValueError, match="one column for each key"):
        eligo.Batch.from_rows(obs=frame[["day"]], **rest)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [([0, 0, 0, 0], "empty"), ([1, 1], "4 times True or False"), ([1, 0.5, 0, 0], "True or False")],
)
def test_a_bad_mask_is_named_with_its_step_and_what_was_learned_is_kept(spoil, message):
    agent = eligo.ActorCritic(Doors(spoil=spoil), masked=True, seed=1)
    with pytest.raises(ValueError, match=f"{message}.* at step 3"):
        agent.learn(100)
    assert agent.history.steps == 2


class OldGym:
    observation_space = action_space = Discrete(2)

    def reset(self):
        return 0

    def step(self, action):
        return 0, 0.0, False, {}


class HalfOld(OldGym, gymnasium.Env):
    pass


def lacking():
    env = Samples(Dict(a=Discrete(2), b=Discrete(2)))
    return gymnasium.wrappers.TransformObservation(env, lambda obs: {"a": 0}, None)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (OldGym(), {}, "old Gym"),
        (OldGym, {}, "old Gym"),
        (HalfOld, {}, "old Gym"),
        (lacking, {}, r"part \['b'\].*from reset"),
        (Samples(Dict(a=spaces.Sequence(Discrete(2)))), {}, "flattened.*Sequence"),
        (Samples(Discrete(2), Tuple([Discrete(2)])), {}, "action_space must be"),
        (Samples(Discrete(2)), {"masked": True}, "action_mask.*got neither"),
        ("CartPole-v1", {"masked": True}, "CartPole-v1 has none"),
        ("Pendulum-v1", {"masked": True}, "needs discrete actions"),
    ],
)
def test_a_wrong_environment_is_named(env, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eligo.ActorCritic(env, **settings).learn(10)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_discrete_space_is_exact_up_to_the_furthest_start_that_it_may_have(sign):
    space, beyond = (Discrete(3, start=sign * start) for start in (2**52, 2**60 + 1))
    policy, values = eligo.SoftmaxPolicy(space, space), space.start + np.arange(3)
    policy.weights = np.eye(3)
    assert np.array_equal(policy.sample(values, deterministic=True), values)
    for pair in ((beyond, space), (space, beyond)):
        with pytest.raises(ValueError, match="must start within"):
            eligo.SoftmaxPolicy(*pair)
