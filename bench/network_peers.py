"""PPO and DQN in other libraries, with the settings that bench/networks.py gives eligo.

Each function prepares a learner, and returns two callables: one trains it, and one scores it.
"""

from pathlib import Path

import gymnasium
import numpy as np

ENVS, BATCH, EPOCHS, PPO_LR = 16, 2048, 10, 3e-4
BUFFER, WARMUP, TARGET_EVERY, DQN_LR = 50_000, 100, 250, 1e-3


def _rejax(algorithm, runs, steps, **settings):
    import jax

    made = algorithm.create(
        env="CartPole-v1",
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        **settings,
    )
    silent = made.replace(eval_callback=lambda *_: None)
    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    train = silent.train if runs == 1 else jax.vmap(silent.train)
    keys = keys[0] if runs == 1 else keys
    compiled, states = jax.jit(train).lower(keys).compile(), []

    def score():
        state = states[-1] if runs == 1 else jax.tree.map(lambda x: x[0], states[-1])
        return made.eval_callback(made, state, jax.random.PRNGKey(1))[1].mean()

    return lambda: states.append(jax.block_until_ready(compiled(keys)[0])), score


def rejax_ppo(size, minibatch, runs, steps):
    import rejax

    return _rejax(
        rejax.PPO,
        runs,
        steps,
        agent_kwargs={"hidden_layer_sizes": (size, size), "activation": "tanh"},
        num_envs=ENVS,
        num_steps=BATCH // ENVS,
        num_minibatches=BATCH // minibatch,
        num_epochs=EPOCHS,
        learning_rate=PPO_LR,
        ent_coef=0.0,
    )


def rejax_dqn(steps):
    import rejax

    return _rejax(
        rejax.DQN,
        1,
        steps,
        agent_kwargs={"activation": "relu"},
        buffer_size=BUFFER,
        fill_buffer=WARMUP,
        batch_size=32,
        target_update_freq=TARGET_EVERY,
        polyak=0.0,
        ddqn=False,
        learning_rate=DQN_LR,
    )


def _sb3(model, steps):
    import torch
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    torch.set_num_threads(1)
    env = Monitor(gymnasium.make("CartPole-v1"))
    return lambda: model.learn(steps), lambda: evaluate_policy(model, env, 20, False)[0]


def sb3_ppo(envs, steps):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    env = make_vec_env("CartPole-v1", envs)
    return _sb3(PPO("MlpPolicy", env, PPO_LR, BATCH // envs, 64, EPOCHS, seed=0), steps)


def sb3_dqn(steps):
    from stable_baselines3 import DQN

    settings = {"train_freq": 1, "target_update_interval": TARGET_EVERY, "seed": 0}
    return _sb3(DQN("MlpPolicy", "CartPole-v1", DQN_LR, BUFFER, WARMUP, 32, **settings), steps)


def rltools_ppo(steps):
    """On its own C++ Pendulum, since the package takes only continuous actions."""
    from rltools import PPO

    state = PPO(
        {"path": Path(__file__).with_name("rltools_pendulum").resolve()},
        enable_evaluation=False,
        GAMMA=0.9,
        ACTION_ENTROPY_COEFFICIENT=0.0,
        TOTAL_STEP_LIMIT=steps,
        N_ENVIRONMENTS=ENVS,
        ON_POLICY_RUNNER_STEPS_PER_ENV=BATCH // ENVS,
        N_EPOCHS=EPOCHS,
        EPISODE_STEP_LIMIT=200,
    ).State(0)

    def train():
        while not state.step():
            pass

    def score():
        env, total = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1), 0
        for episode in range(20):
            obs, _ = env.reset(seed=episode)
            for _ in range(200):
                obs, reward, *_ = env.step(np.float32(state.action(obs)))
                total += reward / 20
        return total

    return train, score
