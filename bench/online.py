"""Times the online learners beside the same updates in Numba and JAX, and PPO's time to solve.

Usage: python bench/online.py [actor-critic] [corridor] [solve] [--no-jax]

eligo's times include making the learner. The peers' leave out compilation.
"""

import os
import statistics
import sys

os.environ["NUMBA_NUM_THREADS"] = "1"

import baselines
import eligo
import numpy as np
from harness import best_of, header, main, one_core, row

RUNS = (1, 30, 50, 128)
STEPS, STEPS_OF_ONE_RUN = 40_000, 400_000


def cartpole(order, runs, steps):
    size, high = (order + 1) ** 4, baselines.CART_HIGH
    features = eligo.Fourier(order, low=-high, high=high)
    settings = {"lam": 0.8, "actor_lr": 0.016 / size, "critic_lr": 0.08 / size}
    return job("CartPole-v1", steps, features=features, runs=runs, threads=1, **settings)


def mountain(tilings, runs, steps):
    features = eligo.Tiles(tilings, 8, low=[-1.2, -0.07], high=[0.6, 0.07])
    settings = {"gamma": 1, "lam": 0.9, "actor_lr": 0.01 / tilings, "critic_lr": 0.1 / tilings}
    settings["env_kwargs"] = {"max_episode_steps": 1000}
    return job("MountainCar-v0", steps, features=features, runs=runs, threads=1, **settings)


def job(env, steps, **settings):
    """Like the peers, it gives the length of every run's last episode."""

    def run():
        history = eligo.ActorCritic(env, seed=0, **settings).learn(steps, progress=False)
        return [lengths[-1] for lengths in history.lengths]

    return run


def fourier_cells(runs, steps):
    for order in (1, 2, 3, 4):
        numba = [baselines.numba_cartpole(order, runs, steps)]
        jax = (baselines.jax_cartpole, order, runs, steps)
        name = f"CartPole, {(order + 1) ** 4} Fourier features"
        yield name, cartpole(order, runs, steps), numba, jax, lambda length: length >= 150


def tile_cells(runs, steps):
    for tilings in (8, 16, 32):
        numba = [baselines.numba_mountain(tilings, 8, runs, steps, s) for s in (True, False)]
        jax = (baselines.jax_mountain, tilings, 8, runs, steps)
        name = f"MountainCar, {tilings} tilings"
        yield name, mountain(tilings, runs, steps), numba, jax, lambda length: length <= 200


@one_core()
def actor_critic(targets, arguments):
    """Million steps per second and, in brackets, the median length of the last episodes."""
    kinds, with_jax = (fourier_cells, tile_cells), not arguments.no_jax
    baselines.numba_cartpole(1, 1, 1)()
    baselines.numba_mountain(8, 8, 1, 1, True)()
    header("Actor-critic(λ)", "Runs", "eligo", "Numba", "JAX", "Ratio")
    ratios = {runs: [] for runs in RUNS}
    for runs in RUNS:
        steps = STEPS if runs > 1 else STEPS_OF_ONE_RUN
        for name, ours, numba, (make_jax, *sizes), learned in (
            cell for kind in kinds for cell in kind(runs, steps)
        ):
            sides = [best_of(5, ours), min((best_of(2, f) for f in numba), key=lambda t: t[0])]
            if with_jax:
                sides.append(best_of(1, make_jax(*sizes)))
            lengths = [np.median(result) for _, result in sides]
            if runs > 1 and not all(map(learned, lengths)):
                sys.exit(f"{name}: one side has not learned, with episodes of {lengths} steps")
            ratios[runs].append(min(seconds for seconds, _ in sides[1:]) / sides[0][0])
            cells = [
                f"{runs * steps / seconds / 1e6:.3g} ({length:.0f})"
                for (seconds, _), length in zip(sides, lengths, strict=True)
            ]
            row(name, runs, *cells, *["not run"] * (not with_jax), f"{ratios[runs][-1]:.1f}×")
    targets.add_cells("One run", ratios.pop(1), 1.3, 2)
    targets.add_cells("30 to 128 runs", [r for each in ratios.values() for r in each], 5, 10)


@one_core()
def corridor(targets, arguments):
    def ours():
        agent = eligo.Reinforce(
            "eligo/ShortCorridor-v0",
            env_kwargs={"max_episode_steps": 100_000},
            features=eligo.Constant(),
            gamma=1,
            baseline=None,
            actor_lr=2.0**-13,
            runs=100,
            seed=0,
            threads=1,
        )
        agent.actor.weights = np.log([[0.95], [0.05]])
        return np.array(agent.learn(episodes=1000, progress=False).returns)

    peer = baselines.numba_corridor(100, 1000)
    peer()
    header("Figure 13.1", "Milliseconds", "Mean return, last 100 episodes")
    sides = {"eligo": best_of(9, ours), "Numba": best_of(9, peer)}
    for name, (seconds, returns) in sides.items():
        row(name, f"{seconds * 1e3:.1f}", f"{returns[:, -100:].mean():.1f}")
    targets.add("Figure 13.1", sides["Numba"][0] / sides["eligo"][0], 2)


@one_core()
def solve(targets, arguments):
    """Until the last 100 training episodes of CartPole average 475, construction included."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    class UntilSolved(BaseCallback):
        def _on_step(self):
            recent = self.model.ep_info_buffer
            if not self.locals["dones"].any() or len(recent) < 100:
                return True
            return statistics.fmean(episode["r"] for episode in recent) < 475

    def ppo(seed):
        # The RL Baselines3 Zoo's settings, whose rates fall to 0 over 100,000 steps.
        def falling(start):
            return lambda left: start * max(0, 1 - (1 - left) * most / 100_000)

        model = PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", n_envs=8, seed=seed),
            n_steps=32,
            batch_size=256,
            gae_lambda=0.8,
            gamma=0.98,
            n_epochs=20,
            ent_coef=0,
            learning_rate=falling(0.001),
            clip_range=falling(0.2),
            seed=seed,
        )
        return model.learn(most, callback=UntilSolved()).num_timesteps

    def ours(seed):
        agent = eligo.ActorCritic("CartPole-v1", seed=seed, threads=1)
        return agent.learn(most, target=475, progress=False).steps

    most = 300_000
    torch.set_num_threads(1)
    header("Solving CartPole", "Seeds", "Solved", "Median seconds", "Median steps")
    medians = []
    for name, learn, seeds in (("eligo", ours, 31), ("Stable-Baselines3 PPO", ppo, 5)):
        seconds, steps = zip(*(best_of(1, lambda: learn(s)) for s in range(seeds)), strict=True)  # noqa: B023
        medians.append(statistics.median(seconds))
        solved = sum(count < most for count in steps)
        row(name, seeds, solved, f"{medians[-1]:.3g}", f"{statistics.median(steps):,}")
    targets.add("Solving CartPole", medians[1] / medians[0], 500)


if __name__ == "__main__":
    parts = {"actor-critic": actor_critic, "corridor": corridor, "solve": solve}
    main(__doc__, parts, no_jax="leave out JAX, which takes most of the time")
