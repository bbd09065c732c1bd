"""The batch learners on gymnax's CartPole, each as one jitted scan that is vmapped over runs.

Each function compiles its learner, and returns a callable that trains it and gives the steps taken
and the mean length of the last batch's episodes.
"""

import gymnax
import jax
import jax.numpy as jnp
import optax
from baselines import CART_HIGH, coefficients

ENVS, GAMMA, LAM = 16, 0.99, 0.9
ENV, PARAMETERS = gymnax.make("CartPole-v1")
reset = jax.vmap(lambda key: ENV.reset(key, PARAMETERS))
step = jax.vmap(lambda key, state, action: ENV.step(key, state, action, PARAMETERS))
# Without gymnax's automatic reset, for whole episodes.
step_once = jax.vmap(lambda key, state, action: ENV.step_env(key, state, action, PARAMETERS))


def fourier(order):
    waves = jnp.pi * coefficients(order).T
    return lambda obs: jnp.cos(jnp.clip(obs * 0.5 / CART_HIGH + 0.5, 0, 1) @ waves)


def act(key, theta, x):
    """The actions, and the slopes of their log probabilities in the preferences."""
    pi = jax.nn.softmax(x @ theta)
    actions = (jax.random.uniform(key, (ENVS,)) >= pi[:, 0]).astype(int)
    return actions, jax.nn.one_hot(actions, 2) - pi


def scan_back(now, keep):
    def back(carry, terms):
        return (terms[0] + terms[1] * carry,) * 2

    return jax.lax.scan(back, jnp.zeros(ENVS), (now, keep), reverse=True)[1]


def compiled(update, order, runs, updates, actor_lr, critic_lr):
    """`update` gives what it carries on, both gradients, its steps and its episodes' length."""
    size, optimizers = (order + 1) ** 4, (optax.adam(actor_lr), optax.adam(critic_lr))

    def one_update(carry, key):
        envs, weights, states = carry
        envs, gradients, report = update(key, envs, *weights)
        steps = [o.update(-g, s) for o, g, s in zip(optimizers, gradients, states, strict=True)]
        weights = [w + change for w, (change, _) in zip(weights, steps, strict=True)]
        return (envs, weights, [state for _, state in steps]), report

    def run(key):
        keys, weights = (
            jax.random.split(key, updates + ENVS),
            [jnp.zeros((size, 2)), jnp.zeros(size)],
        )
        states = [o.init(w) for o, w in zip(optimizers, weights, strict=True)]
        steps, lengths = jax.lax.scan(
            one_update, (reset(keys[:ENVS]), weights, states), keys[ENVS:]
        )[1]
        return steps.sum(), lengths[-1]

    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    train = jax.jit(jax.vmap(run)).lower(keys).compile()

    def call():
        steps, lengths = train(keys)
        return int(steps.sum()), float(lengths.mean())

    return call


def batch_actor_critic(order, runs, updates, **rates):
    features = fourier(order)

    def update(key, envs, theta, w):
        def one_step(envs, key):
            keys, x = jax.random.split(key, ENVS + 1), features(envs[0])
            actions, slopes = act(keys[0], theta, x)
            obs, state, rewards, done, _ = step(keys[1:], envs[1], actions)
            return (obs, state), (x, slopes, rewards, done, done & (envs[1].time >= 499))

        envs, (x, slopes, rewards, done, cut) = jax.lax.scan(
            one_step, envs, jax.random.split(key, 256)
        )
        values = x @ w
        # gymnax hides the last observation of an episode, so a time limit uses the one before.
        ahead = jnp.concatenate([values[1:], features(envs[0])[None] @ w])
        ahead = jnp.where(cut, values, ahead * ~done)
        errors = scan_back(rewards + GAMMA * ahead - values, GAMMA * LAM * ~done)
        advantages = (errors - errors.mean()) / errors.std()
        actor = jnp.einsum("tnd,tna->da", x, slopes * advantages[..., None]) / errors.size
        critic = jnp.einsum("tnd,tn->d", x, errors) / errors.size
        return envs, (actor, critic), (errors.size, jnp.minimum(errors.size / done.sum(), 500))

    return compiled(update, order, runs, updates, **rates)


def batch_reinforce(order, runs, updates, **rates):
    features = fourier(order)

    def update(key, envs, theta, w):
        def one_step(carry, key):
            (obs, state), alive = carry
            x = features(obs)
            actions, slopes = act(key, theta, x)
            obs, state, _, done, _ = step_once(jnp.tile(key, (ENVS, 1)), state, actions)
            return ((obs, state), alive & ~done), (x, slopes, alive)

        keys = jax.random.split(key, 500 + ENVS)
        start = reset(keys[:ENVS]), jnp.ones(ENVS, bool)
        x, slopes, alive = jax.lax.scan(one_step, start, keys[ENVS:])[1]
        errors = (scan_back(1.0 * alive, GAMMA * alive) - x @ w) * alive
        actor = jnp.einsum("tnd,tna->da", x, slopes * errors[..., None]) / ENVS
        critic = jnp.einsum("tnd,tn->d", x, errors) / alive.sum()
        return envs, (actor, critic), (alive.sum(), alive.sum() / ENVS)

    return compiled(update, order, runs, updates, **rates)


PEERS = {"BatchReinforce": batch_reinforce, "BatchActorCritic": batch_actor_critic}
