"""Times `step` of each vector environment beside Gymnasium, EnvPool and gymnax, on one core.

Every side is called from Python with random actions that are made beforehand, and resets its own
episodes. gymnax works in float32, and the others in float64.
"""

import itertools

import eligo
import envpool
import gymnasium
import gymnax
import jax
import numpy as np
from harness import compare, header, main, one_core, row

SIZES = (1, 64, 4096, 65536)
CLASSIC = ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1", "Pendulum-v1"]
TOY_TEXT = ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"]
ENVPOOL_IDS = {"CliffWalking-v1": "CliffWalking-v0", "Taxi-v4": "Taxi-v3"}


def stepper(envs, actions):
    envs.reset()
    cycle = itertools.cycle(actions)
    return lambda: envs.step(next(cycle))


def gymnax_stepper(env_id, size, actions):
    env, parameters = gymnax.make(env_id)

    @jax.jit
    def step(key, state, action):
        key, fresh = jax.random.split(key)
        keys = jax.random.split(fresh, size)
        obs, state, *rest = jax.vmap(env.step, (0, 0, 0, None))(keys, state, action, parameters)
        return key, state, obs, *rest[:2]

    key = jax.random.PRNGKey(0)
    carry = [key, jax.vmap(env.reset, (0, None))(jax.random.split(key, size), parameters)[1]]
    cycle = itertools.cycle([jax.numpy.asarray(a) for a in actions])

    def call():
        carry[0], carry[1], obs, *_ = step(*carry, next(cycle))
        obs.block_until_ready()

    call()  # the state's dtypes settle after one step, and it is compiled again for those
    return call


def peers(env_id, size, actions):
    found = {}
    if size <= 64:  # beyond that it is no faster per environment, and takes minutes to make
        found["Gymnasium sync"] = stepper(gymnasium.make_vec(env_id, size, "sync"), actions)
    if gymnasium.spec(env_id).vector_entry_point:
        found["Gymnasium NumPy"] = stepper(gymnasium.make_vec(env_id, size), actions)
    pool_id = env_id if env_id in envpool.list_all_envs() else ENVPOOL_IDS[env_id]
    pool = envpool.make_gymnasium(pool_id, num_envs=size, num_threads=1)
    narrow = [a.astype(np.int32) if a.dtype.kind == "i" else a for a in actions]
    found["EnvPool"] = stepper(pool, narrow)
    if env_id in gymnax.registered_envs:
        found["gymnax"] = gymnax_stepper(env_id, size, narrow)
    return found


@one_core()
def step(targets, arguments):
    header("Environments", *(f"{size:,}" for size in SIZES))
    ratios = {}
    for env_id in CLASSIC + TOY_TEXT:
        cells = {}
        for size in SIZES:
            envs = eligo.make_vec(env_id, size, threads=1)
            actions = [envs.action_space.sample() for _ in range(max(8, 1024 // size))]
            ours = stepper(envs, actions)
            ratios[env_id, size], cells[size] = compare(ours, peers(env_id, size, actions))
        row(env_id, *cells.values())
    targets.add("step, worst cell", min(ratios.values()), 3)
    targets.add("step, classic control at 4,096", min(ratios[e, 4096] for e in CLASSIC), 5)


if __name__ == "__main__":
    main(__doc__, {"step": step})
