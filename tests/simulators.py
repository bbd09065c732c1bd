"""Compiled environments, and the learners that the tests run on them."""

import eligo
import numba
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

LINE = Box(-50, 50, (1,))


def start_at_zero(state, rng):
    pass


def of_step(step, **changes):
    spaces = {"observation_space": LINE, "action_space": Discrete(2), "max_episode_steps": 10}
    return eligo.CompiledEnv(start_at_zero, step, **spaces | changes)


def walk_reset(state, rng, params):
    state[0] = rng.integers(params.starts)


def within(x, most):
    return min(max(x, 0), most)


def walk_step(state, action, rng, params):
    state[1] += rng.normal()
    state[0] = within(state[0] + action + (rng.integers(0, 5) == 0), 6)
    return params.pay[int(state[0])] + 0.01 * state[1], state[0] == 6


def walk_observe(state, out):
    out[0] = state[0] + 10


def walk_mask(state, out):
    if state[0] < 6:
        out[0], out[1], out[2] = state[0] > 0, state[0] % 2 == 1, True


# Hidden state, parameters, masks that are empty at the end, and spaces that do not start at 0.
WALK = eligo.CompiledEnv(
    walk_reset,
    walk_step,
    observation_space=Discrete(7, start=10),
    action_space=Discrete(3, start=-1),
    max_episode_steps=12,
    state_size=2,
    observe=walk_observe,
    mask=walk_mask,
    params={"starts": 3, "pay": [-1.0] * 6 + [5.0]},
)


def push(state, action, rng):
    state[0] += action.sum() + rng.random()
    state[1] = action.ravel()[-1]
    return state[1] - state[0], abs(state[0]) > 4


def pushed(action_space, dtype=np.float32):
    return of_step(push, observation_space=Box(-20, 20, (2, 1), dtype), action_space=action_space)


ENVS = {
    "walk": WALK,
    "box": pushed(Box(-1, 0.5, (2, 2)), np.float64),
    "multi-discrete": pushed(MultiDiscrete([3, 2], start=[-2, 0])),
    "multi-binary": pushed(MultiBinary(2)),
}
LEARNERS = {
    "traces": (eligo.ActorCritic, {}),
    "n-step": (eligo.ActorCritic, {"n_step": 3}),
    "reinforce": (eligo.Reinforce, {}),
    "all-actions": (eligo.AllActions, {}),
    "batch-reinforce": (eligo.BatchReinforce, {"batch_steps": 200}),
    "batch-actor-critic": (eligo.BatchActorCritic, {}),
}


TABLE = np.arange(3.0)


@numba.njit
def look_up(i):
    return TABLE[i]


SPACES = {"observation_space": LINE, "action_space": Discrete(2)}
