"""A valid call of everything public: what to call, made afresh, and with which arguments."""

import copy
import functools
import inspect

import eligo
import numpy as np
from gymnasium.spaces import Box, Discrete
from matplotlib.figure import Figure
from toys import random_mdp

ENV = "MountainCar-v0"
PLANE, TWO, LINE = Box(-2, 2, (2,)), Discrete(2), Box(-1, 1, (1,))
OBS, ONES = np.array([[0.5, -1], [0.25, 0], [1, 1]]), np.ones(3)
CHOICES, TORQUES, MASK = np.array([0, 1, 0]), np.full((3, 1), 0.5), np.ones((3, 2), bool)
ENDS, BOUNDS = np.array([False, False, True]), {"low": -2 * ONES[:2], "high": 2 * ONES[:2]}
ROWS = {"episode": 0 * CHOICES, "obs": OBS, "actions": CHOICES, "rewards": ONES, "next_obs": OBS}
MODEL = dict(zip(("transitions", "rewards", "start", "terminal"), random_mdp(0), strict=True))
SMALL = {"env": ENV, "features": eligo.Identity(), "seed": 0, "threads": 1}
BATCHES = SMALL | {"num_envs": 2, "batch_steps": 4}
LEARNERS = {
    "Reinforce": SMALL | {"env_kwargs": {"max_episode_steps": 5}},
    "ActorCritic": SMALL,
    "AllActions": SMALL,
    "Sarsa": SMALL,
    "QLearning": SMALL,
    "DQN": SMALL | {"buffer": 64, "minibatch": 4, "warmup": 4},
    "BatchReinforce": SMALL | {"env_kwargs": {"max_episode_steps": 5}, "batch_episodes": 2},
    "BatchActorCritic": BATCHES,
    "PPO": BATCHES | {"epochs": 1},
    "QProp": BATCHES | {"epochs": 1, "buffer": 64},
}


class Own(eligo.BatchLearner):
    def update(self, batch):
        values, advantages = self.advantages(batch)
        self.critic.fit(batch, values + advantages, self.critic_optimizer)
        self.actor.ascend(batch, advantages, self.actor_optimizer)


def reset(state, rng):
    state[0] = rng.uniform(-0.05, 0.05)


def step(state, action, rng):
    state[0] += 0.1 * action + rng.normal(0.0, 0.01)
    return -abs(state[0] - 1.0), state[0] > 1.0


def softmax():
    return eligo.SoftmaxPolicy(PLANE, TWO, eligo.Identity(), seed=0)


def gaussian():
    return eligo.GaussianPolicy(PLANE, LINE, eligo.Identity(), seed=0)


def value():
    return eligo.ValueFunction(PLANE, eligo.Identity(), seed=0)


def q(actions=TWO):
    return eligo.ActionValues(PLANE, actions, eligo.Identity(), seed=0)


def greedy():
    return eligo.GreedyPolicy(q(), epsilon=0.1)


def batch(actions=CHOICES):
    return eligo.Batch.from_rows(**ROWS | {"actions": actions}, probs=ONES / 2)


def agent():
    learner = eligo.ActorCritic(**SMALL, env_kwargs={"max_episode_steps": 5}, runs=2)
    learner.learn(20)
    return learner


def batch_learner(name="PPO"):
    return getattr(eligo, name)(**LEARNERS[name])


def buffer():
    replay = eligo.ReplayBuffer(8, seed=0)
    replay.add(batch())
    return replay


def started(env):
    env.reset(seed=0)
    return env


def vector():
    return started(eligo.make_vec(ENV, 3, threads=1))


def saved():
    agent().save("agent.npz")
    return "agent.npz"


COMPILED = {"reset": reset, "step": step, "observation_space": LINE, "action_space": TWO}
SWEEP = {"learner": eligo.ActorCritic, "grid": {"lam": [0, 0.5]}, "steps": 10, "runs": 2, **SMALL}
WIDE = SWEEP | {"grid": {"lam": [0, 0.5], "gamma": [0.5, 1]}}
history = functools.cache(lambda: agent().history)
mdp = functools.cache(lambda: eligo.FiniteMDP(**MODEL))
compiled = functools.cache(lambda: eligo.CompiledEnv(**COMPILED))
swept = functools.cache(lambda: eligo.sweep(**WIDE))
compared = functools.cache(lambda: eligo.compare({"a": history(), "b": history()}))
axes = functools.cache(lambda: Figure().subplots())


class Made(functools.partial):
    """An argument that is made afresh for each call."""


def method(make, name):
    return lambda: getattr(make(), name)


def setter(make, name):
    def assign(value):
        setattr(owner := make(), name, value)
        return getattr(owner, name)

    return lambda: assign


def calls():
    """(name, a function that gives what to call, valid arguments)"""
    spaces = {"observation_space": PLANE, "features": eligo.Identity(), "seed": 0}
    steps = {"rewards": ONES, "gamma": 0.5, "terminated": ENDS}
    scan = steps | {"truncated": ENDS, "next_values": ONES}
    logged = {"batch": Made(batch), "gamma": 0.5}
    column = {name: array[:, None] for name, array in ROWS.items() if name != "episode"}
    functions = LEARNERS | {
        "Aggregate": {"bins": 2, **BOUNDS},
        "RBF": {"bins": 2, **BOUNDS},
        "Fourier": {"order": 2, **BOUNDS},
        "Polynomial": {"degree": 2, **BOUNDS},
        "Tiles": {"tilings": 2, "bins": 2, **BOUNDS},
        "MLP": {"sizes": 4, **BOUNDS},
        "Table": {"x": OBS},
        "SGD": {},
        "Adam": {},
        "Schedule": {"start": 1.0, "end": 0.5, "steps": 10},
        "SoftmaxPolicy": spaces | {"action_space": TWO},
        "GaussianPolicy": spaces | {"action_space": LINE},
        "ActionValues": spaces | {"action_space": TWO},
        "ValueFunction": spaces,
        "GreedyPolicy": {"values": Made(q)},
        "Batch": column | {"terminated": ENDS[:, None], "log_probs": -ONES[:, None]},
        "Collector": {"env": ENV, "policy": Made(lambda: agent().actor), "seed": 0},
        "ReplayBuffer": {"capacity": 8, "seed": 0},
        "CompiledEnv": COMPILED,
        "FiniteMDP": MODEL,
        "make_vec": {"env": ENV, "num_envs": 3},
        "load": {"path": Made(saved)},
        "discounted_returns": scan,
        "td_errors": steps | {"values": ONES, "next_values": ONES},
        "n_step_returns": scan | {"n": 2},
        "lambda_returns": scan | {"lam": 0.5},
        "gae": scan | {"values": ONES, "lam": 0.5},
        "monte_carlo_advantages": logged,
        "policy_gradient": logged | {"policy": Made(softmax)},
        "off_policy_value": logged | {"policy": Made(softmax)},
        "fitted_q_iteration": logged | {"q": Made(q), "iterations": 2},
        "plot_policy": {"policy": Made(softmax), "ax": Made(axes)},
        "plot_values": {"values": Made(value), "ax": Made(axes)},
        "sweep": SWEEP,
        "compare": {"histories": Made(lambda: {"a": history(), "b": history()})},
    }
    for name, arguments in functions.items():
        yield name, functools.partial(getattr, eligo, name), arguments
    yield "BatchLearner", lambda: Own, BATCHES

    seen, masked = {"obs": OBS}, {"obs": OBS, "mask": MASK}
    shared = {"features": seen, "weights": {"value": 0.5}}
    fit = {"batch": Made(batch), "targets": ONES[:, None], "optimizer": Made(eligo.SGD)}

    def of_policy(make, where, actions):
        taken = where | {"actions": actions}
        ascend = {"batch": Made(batch, actions), "advantages": ONES[:, None]}
        return of_function(make) | {
            "sample": where,
            "entropy": where,
            "log_prob": taken,
            "eligibility": taken,
            "gradient": taken | {"scale": ONES},
            "ascend": ascend | {"optimizer": Made(eligo.Adam)},
        }

    def of_function(make):
        return shared | {"move_toward": {"other": Made(make), "share": 0.5}}

    exact, drawn = {"policy": np.full((4, 3), 1 / 3), "gamma": 0.5}, {"ax": Made(axes)}
    of_greedy = dict.fromkeys(("probs", "sample", "entropy"), masked) | {
        "log_prob": masked | {"actions": CHOICES},
        "exploration": {"value": 0.5},
    }
    members = [
        (softmax, of_policy(softmax, masked, CHOICES) | {"probs": masked}),
        (gaussian, of_policy(gaussian, seen, TORQUES) | {"mean": seen, "std": seen}),
        (greedy, of_function(greedy) | of_greedy),
        (value, of_function(value) | {"__call__": seen, "fit": fit}),
        (value, {"gradient": seen | {"scale": ONES}}),
        (q, of_function(q) | {"__call__": masked, "fit": fit}),
        (q, {"gradient": masked | {"actions": CHOICES, "scale": ONES}}),
        (q, {"under": masked | {"policy": Made(softmax)}}),
        (lambda: q(LINE), {"action_gradient": seen | {"actions": TORQUES}}),
        (agent, {"learn": {"steps": 10}, "evaluate": {"episodes": 2}, "predict": seen}),
        (agent, {"__getitem__": {"run": 1}, "save": {"path": "a.npz"}}),
        (lambda: eligo.ActorCritic, {"load": {"path": Made(saved)}}),
        (batch_learner, {"learn": {"steps": 10}, "advantages": {"batch": Made(batch)}}),
        (batch_learner, {"setting": {"name": "mine", "value": 0.5}}),
        (batch_learner, {"schedule": {"name": "mine", "value": 0.5}}),
        (batch_learner, {"minibatch_size": {"given": 2, "default": 4}}),
        (batch_learner, {"make_replay_buffer": {"capacity": 8}}),
        (history, {"curve": {"points": 4}, "plot": drawn, "to_csv": {"path": "a.csv"}}),
        (swept, {"plot": drawn, "plot_heatmap": drawn, "to_csv": {"path": "a.csv"}}),
        (compared, {"plot": drawn, "plot_differences": drawn}),
        (lambda: eligo.Schedule(1, 0, 10), {"__call__": {"t": ONES}, "stretched": {"factor": 2.0}}),
        (lambda: eligo.Schedule, {"inverse": {"start": 1.0, "scale": 10.0}}),
        (lambda: eligo.Batch, {"from_rows": ROWS | {"probs": ONES / 2, "masks": MASK}}),
        (lambda: eligo.Collector(ENV, agent().actor, seed=0), {"collect": {"steps": 4}}),
        (buffer, {"add": {"batch": Made(batch)}, "sample": {"steps": 4}}),
        (vector, {"reset": {"seed": 0}, "step": {"actions": CHOICES}}),
        (lambda: started(copy.copy(compiled())), {"reset": {"seed": 0}, "step": {"action": 1}}),
        (compiled, {"replace": {"max_episode_steps": 5}}),
        (lambda: eligo.FiniteMDP, {"from_gymnasium": {"env": "eligo/ShortCorridor-v0"}}),
        (mdp, dict.fromkeys(("performance", "state_values", "action_values", "occupancy"), exact)),
        (
            mdp,
            {
                "gradient": {
                    "policy": Made(eligo.SoftmaxPolicy, Discrete(4), Discrete(3)),
                    "gamma": 0.5,
                }
            },
        ),
        (mdp, {"average_reward": {"policy": exact["policy"]}}),
        (mdp, {"value_iteration": {"gamma": 0.5}, "policy_iteration": {"gamma": 0.5}}),
        (
            mdp,
            {"fitted_value_iteration": {"features": eligo.OneHot(), "gamma": 0.5, "iterations": 2}},
        ),
    ]
    for name in ("BatchReinforce", "BatchActorCritic", "PPO", "QProp"):
        learner = functools.partial(batch_learner, name)
        members.append((learner, {"update": {"batch": Made(batch)}}))
    for make, valid in members:
        owner = make() if inspect.isclass(make()) else type(make())
        for name, arguments in valid.items():
            wrap = setter if isinstance(getattr(owner, name), property) else method
            yield f"{owner.__name__}.{name}", wrap(make, name), arguments
