import signal

import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference import batch as reference
from reference import features as ref
from reference.online import Learner
from reference.policies import Gaussian, Softmax
from toys import Drift, Recorder, episodes_of

LOW, HIGH = [-1, -2], [1, 2]
BASES = {
    "identity": (eligo.Identity(), ref.identity()),
    "fourier": (eligo.Fourier(4, low=LOW, high=HIGH), ref.fourier(4, LOW, HIGH)),
    "tiles": (eligo.Tiles(4, 3, low=LOW, high=HIGH), ref.tiles(4, 3, LOW, HIGH)),
}
ACTIONS = {
    "softmax": (Discrete(3), Softmax()),
    "gaussian": (Box(-1, 1, (2,), np.float64), Gaussian()),
}


def recorded(learner, basis, actions, optimizer, shared, **own):
    """The learner after 700 steps, its batches, and a reference learner for its second run."""
    batches = []

    class Recording(learner):
        def update(self, batch):
            batches.append(batch)
            super().update(batch)

    agent = Recording(
        lambda: Drift(Box(-2, 2, (2,), np.float64), ACTIONS[actions][0], length=17),
        features=BASES[basis][0],
        optimizer=optimizer,
        actor_lr=[0.5, 0.01],
        critic_lr=0.02 if own.get("baseline", "value") == "value" else None,
        max_grad_norm=3,
        runs=2,
        seed=0,
        dtype="float64",
        **shared,
        **own,
    )
    # Under a uniform policy, sums of ψ cancel to noise that the optimal baseline divides by.
    agent.actor.weights = np.random.default_rng(0).normal(size=agent.actor.weights.shape) / 50
    weights = agent.actor.weights[1], None if agent.critic is None else agent.critic.weights[1]
    optimizers = [reference.Optimizer(optimizer, lr, 3) for lr in (0.01, 0.02)]
    twin = Learner(
        ACTIONS[actions][1], BASES[basis][1], BASES[basis][1], *weights, *optimizers, **shared
    )
    agent.learn(700)
    assert len(batches) >= 5
    return agent, [batch for batch in batches if batch.valid[1].any()], twin


def assert_replayed(agent, twin):
    assert twin.actor_lr.name == "sgd" or twin.actor_lr.t >= 5
    assert np.allclose(agent.actor.weights[1], twin.theta, rtol=0, atol=1e-9)
    assert twin.w is None or np.allclose(agent.critic.weights[1], twin.w, rtol=0, atol=1e-9)


MIXES = [
    ("identity", "softmax", "sgd"),
    ("fourier", "gaussian", "adam"),
    ("tiles", "softmax", "adam"),
]


@pytest.mark.parametrize("baseline", [None, "mean", "optimal", "value"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mix", MIXES, ids=str)
def test_batch_reinforce_replays(mix, causal, baseline):
    shared = {"gamma": 0.9, "entropy": 0.05, "discount_gradient": True}
    size = {"batch_episodes": 4} if causal else {"batch_steps": 60}
    agent, batches, twin = recorded(
        eligo.BatchReinforce, *mix, shared, causal=causal, baseline=baseline, **size
    )
    for batch in batches:
        episodes = episodes_of(batch, 1)
        steps = sum(map(len, episodes))
        assert len(episodes) == 4 if causal else steps - len(episodes[-1]) < 60 <= steps
        reference.batch_reinforce(twin, episodes, causal, baseline)
    assert_replayed(agent, twin)


@pytest.mark.parametrize(
    "form", [{"lam": 0}, {"lam": 0.8, "critic_first": True}, {"n_step": 3}], ids=str
)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("mix", MIXES, ids=str)
def test_batch_actor_critic_replays(mix, normalize, form):
    shared = {"gamma": 0.9, "entropy": 0.05, "discount_gradient": not normalize}
    own = {"num_envs": 3, "batch_steps": 25, "normalize_advantages": normalize, **form}
    agent, batches, twin = recorded(eligo.BatchActorCritic, *mix, shared, **own)
    t = np.zeros(3)
    for batch in batches:
        times = []
        for ended in batch.terminated[1] | batch.truncated[1]:
            times.append(t)
            t = (t + 1) * ~ended
        names = ("obs", "next_obs", "actions", "rewards", "terminated", "truncated")
        arrays = [getattr(batch, name)[1] for name in names]
        reference.batch_actor_critic(twin, arrays, np.array(times), normalize=normalize, **form)
    assert_replayed(agent, twin)


def test_steps_too_few_to_go_round_carry_over():
    agent = eligo.BatchActorCritic("CartPole-v1", num_envs=8, batch_steps=2, seed=0)
    assert [agent.learn(5).steps for _ in range(5)] == [0, 8, 8, 16, 24]
    assert len(agent.history.metrics["entropy"]) == 1


def test_a_callback_changes_nothing_when_episodes_end_together():
    plain, called = (eligo.BatchActorCritic("Pendulum-v1", seed=0) for _ in range(2))
    assert plain.learn(episodes=100).steps == called.learn(episodes=100, callback=id).steps


def test_ctrl_c_waits_for_the_update_that_is_under_way():
    class Interrupted(eligo.BatchActorCritic):
        def update(self, batch):
            if self.history.steps == 3 * 128:
                signal.raise_signal(signal.SIGINT)
            super().update(batch)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    agent, calm = (
        c("CartPole-v1", batch_steps=8, seed=0) for c in (Interrupted, eligo.BatchActorCritic)
    )
    with pytest.raises(KeyboardInterrupt):
        agent.learn(1280)
    agent.learn(1280 - 3 * 128), calm.learn(1280)
    assert np.array_equal(agent.actor.weights, calm.actor.weights)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_copy_of_a_run_keeps_a_subclasss_own_parts_and_their_aliases():
    class Busy(eligo.BatchLearner):
        def __init__(self, **settings):
            super().__init__("CartPole-v1", num_envs=2, batch_steps=8, **settings)
            self.parts = {
                "pi": self.actor,
                "step": self.actor_optimizer,
                "rng": np.random.default_rng(0),
            }
            self.shared, self.slow = eligo.ValueFunction(Discrete(1)), eligo.Adam(0.1)

        def update(self, batch):
            self.shared.fit(eligo.Batch([[0]], [[0]], [[0]]), self.parts["rng"].normal(), self.slow)
            self.parts["pi"].ascend(batch, self.shared(0), self.parts["step"])

    agent = Busy(runs=3, seed=0)
    agent.learn(100)
    single = agent[2]
    single.learn(100), agent.learn(100)
    assert np.array_equal(single.actor.weights, agent.actor.weights[2])


def test_an_environment_in_python_takes_exactly_the_steps_that_are_counted():
    env = Recorder(gymnasium.make("CartPole-v1"))
    agent = eligo.BatchReinforce(env, features=eligo.Identity(), batch_episodes=3, seed=0)
    assert agent.learn(333).steps == len(env.steps) == 333


@pytest.mark.parametrize("learner", [eligo.BatchReinforce, eligo.BatchActorCritic])
def test_a_stopped_run_has_fewer_metrics(learner):
    history = learner("CartPole-v1", runs=4, batch_steps=16, seed=0).learn(10**6, target=60)
    assert all(returns[-100:].mean() >= 60 for returns in history.returns)
    assert set(history.metrics) == {"actor_loss", "entropy", "critic_loss", "explained_variance"}
    entropy = history.metrics["entropy"]
    assert entropy[:, 0] == pytest.approx(np.log(2))
    assert np.isnan(entropy[history.steps.argmin(), -1])
    assert np.isfinite(entropy[history.steps.argmax()]).all()


class Mine(eligo.BatchLearner):
    def __init__(self, env, scale=1.0, **settings):
        super().__init__(env, num_envs=4, batch_steps=32, **settings)
        self.scale = self.setting("scale", scale)

    def update(self, batch):
        values = self.critic(batch.obs, per_run=True)
        next_values = self.critic(batch.next_obs, per_run=True)
        ends = {"terminated": batch.terminated, "truncated": batch.truncated}
        advantages = eligo.gae(
            batch.rewards, values, next_values, gamma=self.gamma, lam=self.lam, axis=-2, **ends
        )
        self.critic.fit(batch, values + advantages, self.critic_optimizer, minibatch=32)
        self.actor.ascend(
            batch, self.scale * advantages, self.actor_optimizer, epochs=2, minibatch=50
        )
        return {"largest": np.abs(advantages).max(axis=(-2, -1))}


def test_a_users_subclass_gets_all_that_the_others_get():
    own = {
        "gamma": [0.9, 0.99],
        "scale": [0, 2],
        "critic_lr": [0.01, eligo.Schedule(0.05, 0.01, 9000)],
    }
    agent = Mine("CartPole-v1", runs=2, seed=0, **own)
    agent.learn(5000)
    single = agent[1]
    agent.learn(45_000), single.learn(45_000)
    assert np.array_equal(single.actor.weights, agent.actor.weights[1])
    assert np.array_equal(single.history.metrics["largest"], agent.history.metrics["largest"][1])
    lazy, keen = agent.evaluate().mean(axis=1)
    assert lazy < 30 < 150 < keen


@pytest.mark.parametrize("learner", [eligo.BatchReinforce, eligo.BatchActorCritic])
@pytest.mark.parametrize("name", ["actor_lr", "critic_lr"])
def test_a_diverged_run_is_stopped_and_the_others_go_on(learner, name):
    def trained(middle):
        settings = {"optimizer": "sgd", "batch_steps": 16, name: [1e-6, middle, 1e-6]}
        agent = learner("Pendulum-v1", runs=3, seed=0, **settings)
        agent.learn(16_000)
        return agent

    with pytest.warns(eligo.DivergenceWarning, match=r"1 of 3 runs, \[1\]"):
        agent = trained(1e4)
    assert agent.history.steps[1] < 16_000
    assert np.array_equal(agent.actor.weights[::2], trained(1e-6).actor.weights[::2])


@pytest.mark.parametrize("settings", [{"batch_episodes": 3}, {"num_envs": 2, "batch_steps": 30}])
def test_an_environments_exception_cuts_its_episode_and_learning_goes_on(settings):
    calls = []

    class Failing(Drift):
        def step(self, action):
            calls.append(action)
            if len(calls) == 76:
                raise OSError("mine")
            return super().step(action)

    class Checking(eligo.BatchActorCritic):
        def update(self, batch):
            goes_on = ~(batch.terminated | batch.truncated)[:-1]
            assert (batch.next_obs[:-1] == batch.obs[1:])[goes_on].all()
            super().update(batch)

    agent = Checking(
        lambda: Failing(Box(-2, 2, (1,)), Discrete(2), 20),
        features=eligo.Identity(),
        seed=0,
        **settings,
    )
    with pytest.raises(OSError, match="mine"):
        agent.learn(200)
    assert agent.history.steps == 75
    assert len(agent.learn(200).metrics["entropy"]) >= 4


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        (
            eligo.BatchReinforce,
            {"batch_episodes": 2, "batch_steps": 9},
            "batch_episodes or batch_steps",
        ),
        (eligo.BatchReinforce, {"baseline": "best"}, "baseline must be one of"),
        (eligo.BatchReinforce, {"baseline": None, "critic_lr": 1}, "critic_lr needs"),
        (eligo.BatchActorCritic, {"lam": 0.5, "n_step": 2}, "never both"),
        (eligo.BatchActorCritic, {"optimizer": "rmsprop"}, "optimizer must be one of"),
        (eligo.BatchActorCritic, {"num_envs": 0}, "num_envs"),
        (eligo.BatchActorCritic, {"max_grad_norm": 0}, "max_grad_norm"),
        (eligo.BatchActorCritic, {"batch_steps": 10**13}, "GiB"),
    ],
)
def test_a_wrong_setting_is_named(learner, settings, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        learner("CartPole-v1", **settings)


def test_a_network_critic_gets_four_epochs_also_where_it_is_a_subclasss_default():
    class Deep(eligo.BatchActorCritic):
        default_features = eligo.MLP(4)

    assert Deep("CartPole-v1").critic_epochs == 4
    assert Deep("CartPole-v1", critic_features=eligo.Identity()).critic_epochs == 1


def test_advantages_without_a_critic_are_refused():
    with pytest.raises(ValueError, match="need a critic"):
        eligo.PPO("CartPole-v1", critic=False, batch_steps=16).learn(1000)
