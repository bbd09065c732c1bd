"""Small environments whose behaviour the tests know."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from reference.online import Step


class Recorder(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        self.obs = np.copy(obs)
        return obs, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.steps.append(Step(self.obs, action, reward, np.copy(obs), terminated, truncated))
        self.obs = np.copy(obs)
        return obs, reward, terminated, truncated, info


class Drift(gymnasium.Env):
    """Wanders at random, and ends both ways. It reuses its observation buffer."""

    def __init__(self, observation_space, action_space, length=90):
        self.observation_space, self.action_space = observation_space, action_space
        self.length = length
        self.obs = np.zeros(observation_space.shape or (), observation_space.dtype)

    def observe(self):
        space = self.observation_space
        if isinstance(space, Discrete):
            return space.start + self.np_random.integers(space.n)
        self.obs[...] = np.clip(0.9 * self.obs + self.np_random.normal(0, 0.3, space.shape), -2, 2)
        return self.obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        self.t += 1
        reward = np.cos(np.sum(action) + np.sum(self.obs)) + self.np_random.normal(0, 0.1)
        return self.observe(), reward, self.np_random.random() < 0.015, self.t >= self.length, {}


class Script(gymnasium.Env):
    """Plays the given episodes in turn: lists of (state, reward), and how each of them ends."""

    action_space = Discrete(2)

    def __init__(self, states, *episodes):
        self.observation_space, self.episodes, self.count = Discrete(states), episodes, 0

    def reset(self, *, seed=None, options=None):
        *self.left, self.end = self.episodes[self.count % len(self.episodes)]
        self.count += 1
        return self.left[0][0], {}

    def step(self, action):
        state, reward = self.left.pop(0)
        if self.left:
            return self.left[0][0], reward, False, False, {}
        return state, reward, self.end in ("terminated", "both"), self.end != "terminated", {}


class Sign(gymnasium.Env):
    """One step: action 1 pays if the first input is above `middle`, and action 0 if it is below."""

    action_space = Discrete(2)

    def __init__(self, low, high, middle, radius, dtype=np.float64):
        self.observation_space = Box(
            np.array([low, 7], dtype), np.array([high, 7], dtype), None, dtype
        )
        self.middle, self.radius = middle, radius

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.uniform(-1, 1)
        obs = [self.middle + self.radius * self.side, 7]
        return np.array(obs, self.observation_space.dtype), {}

    def step(self, action):
        reward = float(action == (self.side > 0))
        return self.reset()[0], reward, True, False, {}


def random_mdp(seed, states=4, actions=3, terminal=True):
    """Its arrays. The last state is terminal, and episodes last a few steps."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    rewards = rng.normal(1, 1, (states, actions, states))
    start = np.append(rng.dirichlet(np.ones(states - 1)), 0)
    return transitions, rewards, start, (np.arange(states) == states - 1) & terminal


def episodes_of(batch, run=()):
    """A batch of whole episodes as lists of steps."""
    names = ("obs", "actions", "rewards", "next_obs", "terminated", "truncated")
    columns = [getattr(batch, name)[run][batch.valid[run]] for name in names]
    episodes = [[]]
    for step in map(Step, *columns):
        episodes[-1].append(step)
        episodes += [[]] * bool(step.terminated or step.truncated)
    return episodes[:-1]


def draw(seed, purpose, path, size):
    """The number below `size` that the core draws from the stream of that name."""

    def mix(x):  # SplitMix64's
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key = int(np.random.SeedSequence(seed, spawn_key=[purpose]).generate_state(1, np.uint64)[0])
    for n in path:
        key = mix((mix(key) + 0x9E3779B97F4A7C15 * (n + 1)) % 2**64)
    return key * size >> 64


class Bowl(gymnasium.Env):
    """One step, which pays −(action − 1)²."""

    observation_space, action_space = Discrete(1), Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -((action[0] - 1) ** 2), True, False, {}


def in_units(env_id, reward=1, shift=0, scale=1):
    env = gymnasium.wrappers.TransformReward(gymnasium.make(env_id), lambda r: r * reward)

    def convert(x):
        return np.float64(x) * scale + shift

    bounds = env.observation_space.low, env.observation_space.high
    space = gymnasium.spaces.Box(*map(convert, bounds), dtype=np.float64)
    return gymnasium.wrappers.TransformObservation(env, convert, space)
