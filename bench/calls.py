"""Times the public calls that no other script does, on a small and a large input, on one core.

Each is beside the NumPy or SciPy code in call_peers.py that gives the same result. Where that
result is not random, the two are first checked against each other.
"""

import copy
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import call_peers as peers
import eligo
import gymnasium
import numpy as np
from harness import best_of, figure, header, main, one_core, row, seconds_per_call

SMALL, LARGE = 240, 240_000
HOW = {"threads": 1, "seed": 0}
BOX, TWO = gymnasium.make("CartPole-v1").observation_space, gymnasium.spaces.Discrete(2)


def whole(ours, theirs):
    return ours, theirs


def first(ours, theirs):
    return ours[0], theirs[0]


class Case(NamedTuple):
    name: str
    ours: Callable
    peer: Callable | list[Callable]
    """Of several, the fastest counts."""
    same: Callable | None = whole
    """From the two results, the arrays that must agree."""
    about: str = "NumPy"


def linear(kind, *spaces):
    function = kind(BOX, *spaces, eligo.Identity(), **HOW)
    function.weights = peers.rng.normal(size=function.weights.shape) / 10
    return function, function.weights


def weights_of(function):
    return lambda _, theirs: (function.weights, theirs)


def collect(**size):
    policy = eligo.SoftmaxPolicy(BOX, TWO, eligo.Identity(), **HOW)
    return partial(eligo.Collector("CartPole-v1", policy, num_envs=16, seed=0).collect, **size)


def columns(batch, names):
    arrays = (getattr(batch, name) for name in names.split())
    return [array.reshape(-1, *array.shape[2:]) for array in arrays]


def playing(steps):
    w, episodes, steps = np.zeros((2, 5), np.float32), steps // 22, steps // 16
    few, many = (eligo.make_vec("CartPole-v1", count) for count in (16, episodes))
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Identity(), **HOW)
    for name, ours, peer in (
        ("collect(steps)", collect(steps=steps), partial(peers.collect_steps, few, w, steps)),
        ("collect(episodes)", collect(episodes=episodes), partial(peers.collect_episodes, many, w)),
        ("evaluate", partial(agent.evaluate, episodes), partial(peers.evaluate, many, w)),
    ):
        yield Case(name, ours, peer, None, "NumPy on `make_vec`")


def functions(steps):
    obs, actions = columns(collect(steps=steps // 16)(), "obs actions")
    (policy, w), (q, wq) = linear(eligo.SoftmaxPolicy, TWO), linear(eligo.ActionValues, TWO)
    for name, inputs in (("log_prob", [actions]), ("entropy", []), ("eligibility", [actions])):
        ours, peer = getattr(policy, name), getattr(peers, name)
        yield Case(name, partial(ours, obs, *inputs), partial(peer, w, obs, *inputs))
    yield Case("features", partial(policy.features, obs), partial(peers.with_bias, obs))
    yield Case(
        "q.under",
        partial(q.under, policy, obs),
        lambda: (peers.softmax(w, obs) * peers.linear(wq, obs)).sum(axis=0),
    )
    (gaussian, wg), pushes = linear(eligo.GaussianPolicy, gymnasium.spaces.Box(-1, 1)), obs[:, :1]
    yield Case(
        "A Gaussian's log_prob",
        partial(gaussian.log_prob, obs, pushes),
        partial(peers.gaussian_log_prob, wg, obs, pushes[:, 0]),
    )
    net = eligo.ActionValues(BOX, TWO, eligo.MLP(48, 24), **HOW)
    shapes = (4, 48), (48, 24), (24, 2)
    layers = [(np.full(s, 0.1, np.float32), np.zeros(s[1], np.float32)) for s in shapes]
    yield Case("A network's values", partial(net, obs), partial(peers.network, layers, obs), None)
    yield Case(
        "A network's gradient",
        partial(net.gradient, obs, actions, 1),
        partial(peers.network_gradient, layers, obs, actions),
        None,
    )


def fitting(steps):
    batch = collect(steps=steps // 16)()
    steps = columns(batch, "obs actions rewards next_obs terminated")
    obs, actions = steps[:2]
    targets = batch.rewards + batch.next_obs[..., 1]
    (policy, w), (value, wv) = linear(eligo.SoftmaxPolicy, TWO), linear(eligo.ValueFunction)
    yield Case(
        "ascend",
        partial(policy.ascend, batch, targets, eligo.SGD(0.01)),
        partial(peers.ascend, w, obs, actions, targets.ravel(), 0.01),
        weights_of(policy),
    )
    yield Case(
        "fit",
        partial(value.fit, batch, targets, eligo.SGD(0.01)),
        partial(peers.fit, wv, obs, targets.ravel(), 0.01),
        weights_of(value),
    )
    yield Case(
        "fit, least squares",
        partial(value.fit, batch, targets),
        partial(peers.least_squares, obs, targets.ravel()),
        weights_of(value),
    )
    q, _ = linear(eligo.ActionValues, TWO)
    q.weights = q.weights + np.array([0, 0, 0, 0, 5])
    yield Case(
        "fitted_q_iteration, once",
        partial(eligo.fitted_q_iteration, q, batch, gamma=0.9, iterations=1),
        partial(peers.fitted_q, q.weights, *steps, 0.9),
        weights_of(q),
    )


def batches(steps):
    batch, (policy, w) = collect(episodes=steps // 22)(), linear(eligo.SoftmaxPolicy, TWO)
    logged = columns(batch, "obs actions rewards log_probs")
    ends = (batch.terminated | batch.truncated).ravel()
    yield Case(
        "off_policy_value",
        partial(eligo.off_policy_value, policy, batch, gamma=1),
        partial(peers.off_policy_value, w, *logged, ends),
        lambda ours, theirs: (ours.value, theirs[0]),
    )
    yield Case(
        "monte_carlo_advantages",
        partial(eligo.monte_carlo_advantages, batch, gamma=1),
        partial(peers.returns_to_go, batch.rewards.ravel(), ends),
        lambda ours, theirs: (ours.ravel(), theirs),
    )
    batch, names = collect(steps=steps // 16)(), "obs actions rewards next_obs terminated"
    kept, given = columns(batch, names), [getattr(batch, name) for name in names.split()]
    yield Case(
        "Batch",
        partial(eligo.Batch, *given),
        partial(peers.checked_copies, *given),
        lambda ours, theirs: (ours.obs, theirs[0]),
        "Copies, checked to be finite",
    )
    ours, theirs = eligo.ReplayBuffer(steps), peers.Replay(steps, kept)
    yield Case("ReplayBuffer.add", partial(ours.add, batch), partial(theirs.add, kept), None)
    yield Case(
        "ReplayBuffer.sample", partial(ours.sample, steps), partial(theirs.sample, steps), None
    )


def learners(steps):
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Constant(), runs=8, **HOW)
    history = agent.learn(steps * 4)
    episodes = history.returns, history.lengths, steps * 4
    yield Case("history.curve", history.curve, partial(peers.curve, *episodes))
    yield Case(
        "compare",
        partial(eligo.compare, {"a": history, "b": history}),
        partial(peers.compare, episodes, episodes),
        lambda ours, theirs: (ours.means["a"].value, theirs[0][0]),
    )
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, saved = (Path(folder, name) for name in ("ours", "theirs", "saved.npz"))
        yield Case(
            "history.to_csv",
            partial(history.to_csv, ours),
            partial(peers.to_csv, theirs, *episodes[:2]),
            lambda *_: (ours.read_bytes() == theirs.read_bytes(), True),
            "f-strings, with no fsync",
        )
        agent.save(saved)
        arrays, about = dict(np.load(saved)), "`numpy.load` of the file"
        yield Case("load", partial(eligo.load, saved), lambda: dict(np.load(saved)), None, about)
        agent[0].save(saved)
        for name, ours, held in (
            ("deepcopy", partial(copy.deepcopy, agent), arrays),
            ("agent[k]", lambda: agent[0], dict(np.load(saved))),
        ):
            yield Case(name, ours, partial(copy.deepcopy, held), None, "A copy of its arrays")


def models(steps):
    env = gymnasium.make("FrozenLake-v1" if steps == SMALL else "Taxi-v4").unwrapped
    mdp, (p, r, start) = eligo.FiniteMDP.from_gymnasium(env), peers.toy_text_arrays(env)
    closed = p + (1 - p.sum(axis=2, keepdims=True)) * np.eye(len(p))[:, None]
    yield Case(
        "FiniteMDP",
        partial(eligo.FiniteMDP, closed, r, start),
        partial(peers.checked_model, closed, r, start),
        None,
        "Copies, checked to be probabilities",
    )
    yield Case(
        "FiniteMDP.from_gymnasium",
        partial(eligo.FiniteMDP.from_gymnasium, env),
        partial(peers.toy_text_arrays, env),
        None,
        "A loop that fills arrays",
    )
    # Taxi has states that no episode is under way in. They are terminal, and so pay nothing.
    live = mdp.state_values(pi := np.full(r.shape, 1 / r.shape[1]), 0.9) != 0
    p, r = p * live[:, None, None], r * live[:, None]
    both, about = [peers.DenseModel(p, r, start), peers.SparseModel(p, r, start)], "NumPy or SciPy"
    for name, arguments, same in (
        ("state_values", (pi, 0.9), whole),
        ("action_values", (pi, 0.9), whole),
        ("performance", (pi, 0.9), whole),
        ("occupancy", (pi, 0.9), whole),
        ("average_reward", (pi,), whole),
        ("value_iteration", (0.9,), first),
        ("policy_iteration", (0.9,), first),
    ):
        ours, *theirs = (partial(getattr(each, name), *arguments) for each in (mdp, *both))
        yield Case(f"mdp.{name}", ours, theirs, same, about)
    yield Case(
        "mdp.fitted_value_iteration, 10 times",
        partial(mdp.fitted_value_iteration, eligo.OneHot(), 0.9, iterations=10),
        [partial(each.fitted_value_iteration, np.arange(len(p)), 0.9, 10) for each in both],
        first,
        about,
    )


def seconds(call):
    """A slow call is timed just once more, as the check has warmed it up."""
    once = best_of(1, call)[0]
    return once if once > 0.05 else seconds_per_call(call, 0.03)


def measure(case):
    """Our seconds, and the ratio to the fastest peer."""
    others = case.peer if isinstance(case.peer, list) else [case.peer]
    result = case.ours()
    for theirs in [peer() for peer in others]:
        if case.same:
            np.testing.assert_allclose(*case.same(result, theirs), 1e-4, 1e-4, err_msg=case.name)
    own = seconds(case.ours)
    return own, min(map(seconds, others)) / own


def shown(seconds, ratio):
    return f"{figure(seconds * 1e6)} ({ratio:{'.2g' if ratio < 10 else '.0f'}}×)"


@one_core()
def calls(targets, arguments):
    header("Microseconds, and the ratio", "Small", "Large", "Peer")
    ratios = []
    for cases in (playing, functions, fitting, batches, learners, models):
        for small, large in zip(cases(SMALL), cases(LARGE), strict=True):
            cells = measure(small), measure(large)
            row(small.name, *(shown(*cell) for cell in cells), small.about)
            ratios.append([ratio for _, ratio in cells])
    for size, each in zip(("small", "large"), zip(*ratios, strict=True), strict=True):
        targets.add_cells(f"Other calls on {size} inputs", each, 2, 2)


if __name__ == "__main__":
    main(__doc__, {"calls": calls})
