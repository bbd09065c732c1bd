"""Times policies and value functions beside the same in NumPy and in jitted JAX, on one core.

All sides work in float32, with 4 inputs or 500 states, and 3 actions. JAX's arrays are on its
device beforehand. Sparse features are gathered and scattered by index, never made dense.
"""

import itertools
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import eligo
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete
from harness import compare, header, main, one_core, row

SIZES = (1, 64, 4096, 65536)
BOX, STATES, ACTIONS = Box(-1, 1, (4,)), Discrete(500), 3
f32 = np.float32
TABLE = np.random.default_rng(0).standard_normal((500, 32), f32)
GRID = np.array(list(itertools.product(range(4), repeat=4)), f32)
WAVES = f32(np.pi) * GRID.T
OFFSETS = (np.outer(np.arange(16), [1, 3, 5, 7]) % 16 / 16).astype(f32)
FIRST_TILES, TILE_STRIDES, CELL_STRIDES = (
    np.arange(16) * 625,
    5 ** np.arange(3, -1, -1),
    8 ** np.arange(3, -1, -1),
)


def unit(xp, obs):
    return xp.clip(obs * f32(0.5) + f32(0.5), 0, 1)


def outer(factors):
    """From [B, inputs, k] to every product of one factor per input."""
    x = factors[:, 0]
    for i in range(1, factors.shape[1]):
        x = (x[:, :, None] * factors[:, i, None]).reshape(len(x), -1)
    return x


def powers(xp, obs):
    s = unit(xp, obs)
    return outer(xp.stack([xp.ones_like(s), s, s * s], axis=-1))


def bumps(xp, obs):
    distance = 4 * unit(xp, obs)[:, :, None] - np.arange(0.5, 4, dtype=f32)
    return outer(xp.exp(f32(-0.5) * distance * distance))


# For each: the space, eligo's basis, and a function that gives dense features or active indices.
BASES = {
    "Identity": (
        BOX,
        eligo.Identity(),
        lambda xp, o: xp.concatenate([o, xp.ones_like(o[:, :1])], 1),
    ),
    "OneHot": (STATES, eligo.OneHot(), lambda xp, o: o[:, None]),
    "Table": (STATES, eligo.Table(TABLE), lambda xp, o: xp.asarray(TABLE)[o]),
    "Aggregate(8)": (
        BOX,
        eligo.Aggregate(8),
        lambda xp, o: (xp.minimum(8 * unit(xp, o), 7).astype(int) @ CELL_STRIDES)[:, None],
    ),
    "Polynomial(2)": (BOX, eligo.Polynomial(2), powers),
    "Fourier(3)": (BOX, eligo.Fourier(3), lambda xp, o: xp.cos(unit(xp, o) @ WAVES)),
    "RBF(4)": (BOX, eligo.RBF(4), bumps),
    "Tiles(16, 4)": (
        BOX,
        eligo.Tiles(16, 4),
        lambda xp, o: (4 * unit(xp, o)[:, None] + OFFSETS).astype(int) @ TILE_STRIDES + FIRST_TILES,
    ),
}


def peer(xp, features):
    """The four calls, as functions of their arrays. theta is [D, actions]."""

    def linear(x, weights):
        if x.dtype.kind == "f":
            return x @ weights
        return weights[x[:, 0]] if x.shape[1] == 1 else weights[x].sum(axis=1)

    def softmax(h):
        odds = xp.exp(h - h.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def probs(theta, obs):
        return softmax(linear(features(xp, obs), theta))

    def sample(theta, obs, u):
        return (probs(theta, obs).cumsum(axis=1)[:, :-1] <= u[:, None]).sum(axis=1)

    def gradient(theta, obs, actions, scale):
        x = features(xp, obs)
        c = ((actions[:, None] == xp.arange(ACTIONS)) - softmax(linear(x, theta))) * scale[:, None]
        if x.dtype.kind == "f":
            return c.T @ x
        if xp is jnp:
            return jnp.zeros_like(theta).at[x].add(c[:, None]).T
        return np.array([np.bincount(x.ravel(), np.repeat(a, x.shape[1]), len(theta)) for a in c.T])

    return probs, sample, gradient, lambda w, obs: linear(features(xp, obs), w)


def calls(space, basis, features, size):
    """For each call: eligo's, and the peers'."""
    rng = np.random.default_rng(0)
    policy = eligo.SoftmaxPolicy(space, Discrete(ACTIONS), basis, threads=1)
    value = eligo.ValueFunction(space, basis, threads=1)
    policy.weights = rng.normal(size=policy.weights.shape) / 4
    value.weights = rng.normal(size=value.weights.shape)
    obs = (
        rng.integers(500, size=size)
        if space is STATES
        else rng.uniform(-1, 1, (size, 4)).astype(f32)
    )
    actions, scale = rng.integers(ACTIONS, size=size), rng.standard_normal(size, f32)
    theta, w = policy.weights.T.copy(), value.weights
    probs, sample, gradient, values = peer(np, features)
    j_probs, j_sample, j_gradient, j_values = map(jax.jit, peer(jnp, features))
    j_theta, j_w, j_obs, j_actions, j_scale = map(jnp.asarray, (theta, w, obs, actions, scale))
    j_draw = jax.jit(lambda key, theta, obs: j_sample(theta, obs, jax.random.uniform(key, (size,))))
    key = jax.random.PRNGKey(0)
    return {
        "probs": (
            lambda: policy.probs(obs),
            lambda: probs(theta, obs),
            lambda: j_probs(j_theta, j_obs).block_until_ready(),
        ),
        "sample": (
            lambda: policy.sample(obs),
            lambda: sample(theta, obs, rng.random(size, f32)),
            lambda: j_draw(key, j_theta, j_obs).block_until_ready(),
        ),
        "gradient": (
            lambda: policy.gradient(obs, actions, scale),
            lambda: gradient(theta, obs, actions, scale),
            lambda: j_gradient(j_theta, j_obs, j_actions, j_scale).block_until_ready(),
        ),
        "value": (
            lambda: value(obs),
            lambda: values(w, obs),
            lambda: j_values(j_w, j_obs).block_until_ready(),
        ),
    }


@one_core()
def blocks(targets, arguments):
    sizes = " / ".join(f"{size:,}" for size in SIZES)
    header(f"Ratios for {sizes} observations", "`probs`", "`sample`", "`gradient`", "`value`")
    ratios = {}
    for name, case in BASES.items():
        for size in SIZES:
            for call, (ours, numpy, jitted) in calls(*case, size).items():
                if call != "sample" and size <= 64:
                    np.testing.assert_allclose(ours(), numpy(), atol=1e-3)
                    np.testing.assert_allclose(ours(), jitted(), atol=1e-3)
                ratio = compare(ours, {"NumPy": numpy, "JAX": jitted})[0]
                ratios.setdefault(call, []).append(ratio)
        latest = (each[-len(SIZES) :] for each in ratios.values())
        row(f"`{name}`", *(" / ".join(f"{ratio:.1f}" for ratio in each) for each in latest))
    for call, each in ratios.items():
        targets.add_cells(call, each, 3, 3)


@one_core()
def predict(targets, arguments):
    header("`predict` of one observation", "Microseconds")
    ratios, rng = [], np.random.default_rng(0)
    for name, (space, basis, features) in BASES.items():
        agent = eligo.ActorCritic("Taxi-v4" if space is STATES else "CartPole-v1", features=basis)
        obs, theta, sample = space.sample(), agent.actor.weights.T.copy(), peer(np, features)[1]
        peers = {"NumPy": lambda: sample(theta, np.asarray(obs)[None], rng.random(1))[0]}  # noqa: B023
        ratio, cell = compare(lambda: agent.predict(obs), peers)  # noqa: B023
        row(f"`{name}`", cell)
        ratios.append(ratio)
    targets.add("predict, worst cell", min(ratios), 3)


if __name__ == "__main__":
    main(__doc__, {"blocks": blocks, "predict": predict})
