"""Figures 13.1 and 13.2 of Sutton and Barto: REINFORCE on the short corridor."""

import eligo
import numpy as np
from matplotlib import pyplot

BEST = -(6 + 4 * np.sqrt(2))


def curve(ax, label, **settings):
    agent = eligo.Reinforce(
        "eligo/ShortCorridor-v0",
        env_kwargs={"max_episode_steps": 1000},
        features=eligo.Constant(),
        gamma=1,
        runs=100,
        seed=0,
        **settings,
    )
    agent.actor.weights = np.log([[0.95], [0.05]])  # left, right
    returns = np.array(agent.learn(episodes=1000).returns)
    # A few runs can collapse to a policy that never finishes, and would swamp a mean.
    ax.plot(
        np.arange(5, 1000, 10), np.median(returns.reshape(100, 100, 10).mean(2), 0), label=label
    )
    last = returns[:, -100:].mean(axis=1)
    print(f"{label:<42}last 100 episodes: median {np.median(last):.1f}, mean {last.mean():.1f}")


figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for power in (-12, -13, -14):
    curve(left, f"α = 2^{power}", baseline=None, actor_lr=2.0**power)
curve(right, "with baseline, α_θ = 2^-9, α_w = 2^-6", actor_lr=2.0**-9, critic_lr=2.0**-6)
curve(right, "without, α = 2^-13", baseline=None, actor_lr=2.0**-13)
for ax, title in ((left, "Figure 13.1: REINFORCE"), (right, "Figure 13.2: a baseline")):
    ax.axhline(BEST, color="grey", linestyle="--", label="the best policy")
    ax.set(title=title, xlabel="Episode")
    ax.legend(loc="lower right")
left.set_ylabel("Return (median of 100 runs)")
figure.savefig("short_corridor.png", dpi=90)
