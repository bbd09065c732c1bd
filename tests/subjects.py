"""Small learners of every kind, and their environments, for the tests of saving and copying."""

import collections
import copy

import eligo
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple
from toys import random_mdp


class Mine(eligo.BatchLearner):
    """Its updates depend on attributes of many kinds."""

    not_saved = ("log",)

    def __init__(self, env, *, noise=0.1, **settings):
        super().__init__(env, **settings)
        self.noise = self.setting("noise", noise)
        self.rng, self.updates = np.random.default_rng(self.seed), np.int64(0)
        self.recent, self.last = collections.deque([0.0], maxlen=3), None
        self.functions = {"live": self.critic, "slow": copy.copy(self.critic)}
        self.own_optimizer, self.log = eligo.SGD(0.01), (line for line in ())

    def update(self, batch):
        values, advantages = self.advantages(batch)
        self.recent.append(self.rng.normal())
        self.updates += 1
        bonus = self.noise * sum(self.recent) / self.updates
        if self.last is not None:
            bonus = bonus + self.functions["slow"](self.last.obs, per_run=True)
        self.functions["live"].fit(batch, values + advantages, self.own_optimizer)
        self.functions["slow"].move_toward(self.critic, 0.5)
        self.actor.ascend(batch, advantages + bonus, self.actor_optimizer)
        self.last = batch


def _reset(state, rng):
    state[1] = rng.normal()


def _step(state, action, rng, params):
    state[0] = min(max(state[0] + action - 1 + (rng.random() < 0.2), 0), 5)
    return -1.0 + 0.01 * state[1], state[0] >= params.goal


def _observe(state, out):
    out[0] = state[0]


def _mask(state, out):
    out[0], out[1], out[2] = state[0] > 0, True, True


def walk():
    return eligo.CompiledEnv(
        _reset,
        _step,
        observation_space=Discrete(6),
        action_space=Discrete(3),
        state_size=2,
        observe=_observe,
        mask=_mask,
        params={"goal": 5},
        max_episode_steps=30,
    )


class Sampled(gymnasium.Env):
    """Its observations are samples of any space."""

    def __init__(self, observation_space=None, action_space=None, **ignored):
        self.observation_space = copy.deepcopy(observation_space or Discrete(3))
        self.action_space = action_space or Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        return self.observation_space.sample(), {}

    def step(self, action):
        reward, ended = float(np.sum(action)), self.np_random.random() < 0.1
        return self.observation_space.sample(), reward, ended, False, {}


NESTED = Dict(
    [
        ("z", Box(1e6, 1e6 + 1, (2,), np.float64)),
        ("a", Tuple([Discrete(3, start=-1), MultiBinary((1, 2)), Text(2, charset="ba")])),
        ("b", OneOf([Box(0, 1), Discrete(2)])),
        ("c", MultiDiscrete([2, 3], np.int32, start=[4, 0])),
    ],
    sort_keys=False,
)
NET, SMALL = eligo.MLP(5, 3), {"num_envs": 3, "batch_steps": 20}
REPLAY = {"buffer": 150, "minibatch": 8, "warmup": 50, "target_every": 70}
TABLE = eligo.Table(np.random.default_rng(0).normal(size=(16, 4, 3)))
FALLING = eligo.Schedule(0.05, 0.01, 700)
# One of each learner. tests/saved has a file of each.
LEARNERS = {
    "actor-critic": (eligo.ActorCritic, "CartPole-v1", {"features": eligo.Tiles(2, 2)}),
    "n-step": (eligo.ActorCritic, "Pendulum-v1", {"n_step": 7, "features": eligo.RBF(2)}),
    "reinforce": (eligo.Reinforce, "CartPole-v1", {"features": eligo.Fourier(2)}),
    "all-actions": (eligo.AllActions, "MountainCar-v0", {"features": eligo.Polynomial(2)}),
    "sarsa": (
        eligo.Sarsa,
        "eligo/AccessControl-v0",
        {"average_reward": True, "env_kwargs": {"servers": 2}},
    ),
    "q-learning": (eligo.QLearning, "FrozenLake-v1", {"temperature": FALLING}),
    "batch-reinforce": (
        eligo.BatchReinforce,
        "CartPole-v1",
        {"features": eligo.Identity(), "batch_episodes": 4},
    ),
    "batch-actor-critic": (
        eligo.BatchActorCritic,
        "CartPole-v1",
        {"features": eligo.Aggregate(2), "num_envs": 19, "batch_steps": 4},
    ),
    "ppo": (eligo.PPO, "Acrobot-v1", {"features": NET, "clip": FALLING, "epochs": 2, **SMALL}),
    "q-prop": (eligo.QProp, "Pendulum-v1", {"features": NET, "buffer": 200, "epochs": 2, **SMALL}),
    "dqn": (eligo.DQN, "CartPole-v1", {"features": eligo.MLP(6, activation="relu"), **REPLAY}),
    "mine": (Mine, "CartPole-v1", {"features": eligo.Identity(), **SMALL}),
}
# For three runs.
VARIANTS = {
    "per-run": (
        eligo.ActorCritic,
        "Acrobot-v1",
        {
            "features": NET,
            "critic_features": eligo.Fourier(1),
            "lam": [0, 0.5, 1],
            "actor_lr": [0.01, FALLING, 0.02],
            "dtype": "float64",
            "discount_gradient": True,
        },
    ),
    "hashed": (
        eligo.Sarsa,
        "CartPole-v1",
        {
            "features": eligo.Tiles(4, [3, 4, 5, 6], inputs=3, max_size=64, low=-2, high=2),
            "expected": True,
        },
    ),
    "table": (
        eligo.ActorCritic,
        "FrozenLake-v1",
        {"features": TABLE, "env_kwargs": {"is_slippery": False, "max_episode_steps": 9}},
    ),
    "no-critic": (
        eligo.Reinforce,
        "eligo/ShortCorridor-v0",
        {"features": eligo.Constant(), "baseline": None},
    ),
    "masked": (eligo.Sarsa, "Taxi-v4", {"masked": True}),
    "model": (eligo.AllActions, eligo.FiniteMDP(*random_mdp(0)), {"entropy": 0.1}),
    "compiled": (
        eligo.DQN,
        walk(),
        {
            "masked": True,
            "env_kwargs": {"goal": 4},
            "features": eligo.OneHot(),
            "lr": [0.1, 0.01, 0.02],
            "max_grad_norm": [1, 2, 3],
            **REPLAY,
        },
    ),
    "compiled-batches": (
        eligo.QProp,
        walk(),
        {
            "masked": True,
            "features": NET,
            "gamma": [0.5, 0.9, 1],
            "clip": [0.1, 0.2, 0.3],
            "optimizer": "sgd",
            "buffer": 100,
            "epochs": 1,
            **SMALL,
        },
    ),
    "mine-per-run": (
        Mine,
        "Pendulum-v1",
        {"features": eligo.Identity(), "noise": [0, 1, 2], **SMALL},
    ),
}


def make(name, runs=3):
    learner, env, settings = (LEARNERS | VARIANTS)[name]
    return learner(env, seed=7, runs=runs, **settings)


def trained(name, runs=3):
    """In the middle of an episode, and of a batch."""
    agent = make(name, runs)
    agent.learn(337)
    return agent


def load(name, path, **how):
    learner, env, _ = (LEARNERS | VARIANTS)[name]
    return learner.load(path, env if isinstance(env, eligo.CompiledEnv) else None, **how)


def learn_more(agent):
    agent.learn(663)
    return agent


def bits(agent):
    """All that a learner shows without a change to itself."""
    history = agent.history
    arrays = [agent.actor.weights, history.steps, history.curve(7), *history.metrics.values()]
    arrays += [np.hstack([[], *history.returns]), agent.evaluate(steps=5, seed=0)]
    arrays += [] if agent.critic is None else [agent.critic.weights]
    return [repr(agent), *(array.tobytes().hex() for array in arrays)]
