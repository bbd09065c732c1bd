"""Times the public calls that no other script does, on a small and a large input, on one core.

Each is beside a plain NumPy operation of about its size, which checks nothing and often does only
part of the work. These baselines give a sense of scale, and the ratios to them have no targets.
"""

import copy
import os
import tempfile
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import eligo
import numpy as np
from harness import header, main, one_core, row, seconds_per_call


def on_a_batch(steps):
    """Yields a name, a call, the baseline's name and the baseline."""
    envs = eligo.make_vec("CartPole-v1", 16)
    spaces, basis = (envs.single_observation_space, envs.single_action_space), eligo.Identity()
    how = {"threads": 1, "seed": 0}
    policy, value = (
        eligo.SoftmaxPolicy(*spaces, basis, **how),
        eligo.ValueFunction(spaces[0], basis, **how),
    )
    q, net = (eligo.ActionValues(*spaces, f, **how) for f in (basis, eligo.MLP(48, 24)))
    collector = eligo.Collector("CartPole-v1", policy, num_envs=16, seed=0)
    batch, whole = collector.collect(steps // 16), collector.collect(episodes=steps // 22)
    obs, actions, rewards = batch.obs, batch.actions, batch.rewards
    x, pushes = obs.reshape(-1, 4), np.zeros(16, int)
    w = [np.ones(shape, np.float32) / 9 for shape in ((4, 2), (4, 48), (48, 24), (24, 2))]
    envs.reset(seed=0)

    def softmax(x=x):
        odds = np.exp(x @ w[0])
        return odds / odds.sum(axis=1, keepdims=True)

    def network():
        return np.tanh(np.tanh(x @ w[1]) @ w[2]) @ w[3]

    stepping = "`make_vec`'s steps", lambda: [envs.step(pushes) for _ in range(steps // 16)]
    once, back = ("A softmax", softmax), ("A softmax and a product", lambda: x.T @ softmax())
    solve = "`lstsq`", lambda: np.linalg.lstsq(x, rewards.ravel())
    yield "collect(steps)", partial(collector.collect, steps // 16), *stepping
    yield "collect(episodes)", partial(collector.collect, episodes=steps // 22), *stepping
    agent = eligo.ActorCritic("CartPole-v1", features=basis, **how)
    yield "evaluate", partial(agent.evaluate, steps // 22), *stepping
    yield "log_prob", partial(policy.log_prob, obs, actions), *once
    yield "entropy", partial(policy.entropy, obs), *once
    yield "q.under", partial(q.under, policy, obs), *once
    yield (
        "eligibility",
        partial(policy.eligibility, obs, actions),
        "A softmax and outer products",
        lambda: softmax()[:, :, None] * x[:, None],
    )
    yield (
        "features",
        partial(policy.features, obs),
        "`column_stack`",
        lambda: np.column_stack([x, x[:, 0]]),
    )
    yield "ascend", partial(policy.ascend, batch, rewards, eligo.SGD(0)), *back
    yield (
        "fit",
        partial(value.fit, batch, rewards, eligo.SGD(0)),
        "Two products",
        lambda: x.T @ (x @ w[0]),
    )
    yield "fit, least squares", partial(value.fit, batch, rewards), *solve
    yield (
        "fitted_q_iteration, once",
        partial(eligo.fitted_q_iteration, q, batch, gamma=0.9, iterations=1),
        *solve,
    )
    yield (
        "off_policy_value",
        partial(eligo.off_policy_value, policy, whole, gamma=1),
        "2,000 resamples",
        lambda: [np.random.randint(steps // 22, size=steps // 22) for _ in range(2000)],
    )
    yield (
        "monte_carlo_advantages",
        partial(eligo.monte_carlo_advantages, whole, gamma=1),
        "`cumsum`",
        whole.rewards.cumsum,
    )
    yield "A network's values", partial(net, obs), "The same", network
    yield (
        "A network's gradient",
        partial(net.gradient, obs, actions, 1),
        "Three forward passes",
        lambda: [network() for _ in range(3)],
    )
    replay, columns = eligo.ReplayBuffer(steps), [x, x, *[rewards.ravel()] * 3]
    yield (
        "ReplayBuffer.add",
        partial(replay.add, batch),
        "A copy",
        partial(copy.deepcopy, [obs, batch.next_obs, actions, rewards]),
    )
    yield (
        "ReplayBuffer.sample",
        partial(replay.sample, steps),
        "Indexing",
        lambda: [c[i] for i in [np.random.randint(steps, size=steps)] for c in columns],
    )


def on_a_history(steps):
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Constant(), runs=8, seed=0, threads=1)
    history, path = agent.learn(steps * 4), Path(tempfile.mkdtemp()) / "episodes.csv"
    returns, rows = history.returns, np.ones((history.episodes.sum(), 4))
    yield "history.curve", history.curve, "`cumsum`", lambda: [x.cumsum() for x in returns]
    yield (
        "history.to_csv",
        partial(history.to_csv, path),
        "`savetxt`",
        partial(np.savetxt, path, rows, "%g"),
    )
    yield (
        "compare",
        partial(eligo.compare, {"a": history, "b": history}),
        "Two curves",
        lambda: (history.curve(), history.curve()),
    )
    path.unlink(), path.parent.rmdir()


def on_a_model(steps):
    mdp = eligo.FiniteMDP.from_gymnasium("FrozenLake-v1" if steps < 1000 else "Taxi-v4")
    states, actions = mdp.observation_space.n, mdp.action_space.n
    pi, system = np.full((states, actions), 1 / actions), np.eye(states) + 1e-3
    solve = "A dense solve", partial(np.linalg.solve, system, np.ones(states))
    for name in ("state_values", "action_values", "performance", "occupancy"):
        yield f"mdp.{name}", partial(getattr(mdp, name), pi, 0.9), *solve
    yield "mdp.average_reward", partial(mdp.average_reward, pi), *solve
    for name in ("value_iteration", "policy_iteration"):
        yield f"mdp.{name}", partial(getattr(mdp, name), 0.9), *solve
    yield (
        "mdp.fitted_value_iteration, 10 times",
        partial(mdp.fitted_value_iteration, eligo.OneHot(), 0.9, iterations=10),
        *solve,
    )


@one_core()
def calls(targets, arguments):
    header("Microseconds, and the ratio", "Small", "Large", "Baseline")
    for cases in (on_a_batch, on_a_history, on_a_model):
        for sizes in zip(cases(240), cases(240_000), strict=True):
            times = [[seconds_per_call(f, 0.03) for f in case[1::2]] for case in sizes]
            cells = (f"{own * 1e6:,.0f} ({theirs / own:.2g}×)" for own, theirs in times)
            row(sizes[0][0], *cells, sizes[0][2])


if __name__ == "__main__":
    main(__doc__, {"calls": calls})
