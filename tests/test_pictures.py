import eligo
import numpy as np
import pytest
import subjects
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result():
    grid = {"critic_lr": [0.01, 0.001, 10], "lam": [0, 0.9], "gamma": [0.5, 0.99]}
    return eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, runs=4, steps=2000, seed=0)


def labels(ax):
    return ax.get_xlabel(), ax.get_ylabel()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def drawn(ax):
    return np.array(ax.images[0].get_array())


def test_sensitivity_curves_go_through_the_means_at_the_best_of_the_rest(result, ax):
    assert result.plot(ax) is ax
    held = result.grid["gamma"].index(result.best["gamma"])
    for lam, line in enumerate(ax.lines):
        assert line.get_xdata().tolist() == [0.001, 0.01, 10]
        assert line.get_ydata() == pytest.approx(result.means[[1, 0, 2], lam, held])
    bars = np.array(ax.collections[0].get_segments())[..., 1]
    assert bars == pytest.approx(result.intervals[[1, 0, 2], 0, held])
    assert legend(ax) == ["lam=0", "lam=0.9", "some diverged (up to 4 of 4)", "best"]
    assert (*labels(ax), ax.get_xscale()) == ("critic_lr", "Mean return over 2,000 steps", "log")
    assert ax.get_title().endswith(f"at gamma={result.best['gamma']}")


def test_the_heat_map_has_the_means_and_counts_the_diverged(result, ax):
    result.plot_heatmap(ax, x="gamma", y="critic_lr")
    held = result.grid["lam"].index(result.best["lam"])
    assert drawn(ax) == pytest.approx(result.means[[1, 0, 2], held])
    assert labels(ax) == ("gamma", "critic_lr")
    assert [text.get_text().endswith("†4") for text in ax.texts] == [False] * 4 + [True] * 2


def test_a_line_joins_only_numbers(ax):
    grid = {"actor_lr": [None, 0.01, 0.1]}
    single = eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, runs=1, steps=100)
    single.plot(ax)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.01", "0.1", "None"]
    assert [(len(x.get_xdata()), x.get_linestyle()) for x in ax.lines] == [(2, "-"), (1, "None")]
    with pytest.raises(ValueError, match="needs two settings"):
        single.plot_heatmap(ax)


def test_a_sweeps_picture_refuses_wrong_arguments(result, ax):
    with pytest.raises(ValueError, match="x must be one of 'critic_lr'"):
        result.plot(ax, x="alpha")
    with pytest.raises(ValueError, match="two settings"):
        result.plot(ax, x="lam", by="lam")
    with pytest.raises(TypeError, match="ax must be"):
        result.plot("lam")


def test_a_comparison_draws_curves_that_differ_in_more_than_colour(ax):
    histories = {
        name: eligo.ActorCritic("CartPole-v1", lam=lam, runs=5, seed=0).learn(2000)
        for name, lam in (("one-step", 0), ("traces", 0.9))
    }
    comparison = eligo.compare(histories)
    comparison.plot(ax)
    assert ax.lines[1].get_ydata() == pytest.approx(histories["traces"].curve().mean(axis=0))
    assert (legend(ax), labels(ax)) == (["one-step", "traces"], ("Steps", "Return"))
    assert ax.lines[0].get_linestyle() != ax.lines[1].get_linestyle()
    assert histories["traces"].plot(ax, c="red").lines[2].get_color() == "red"
    bar = comparison.plot_differences(Figure().subplots()).collections[0].get_segments()[0]
    assert bar[:, 0] == pytest.approx(comparison.differences["one-step", "traces"][1:])


def test_values_over_two_inputs_with_the_others_held(ax):
    value = eligo.ValueFunction(Box(0, 2, (3,)), eligo.Identity(), runs=2)
    value.weights = [[0, 0, 0, 0], [1, 10, 100, 0]]
    eligo.plot_values(value, ax, run=1, inputs=(2, 0), at=[0, 0.5, 0], points=3)
    assert drawn(ax).tolist() == [[5, 105, 205], [6, 106, 206], [7, 107, 207]]
    assert (ax.images[0].origin, ax.images[0].get_extent()) == ("lower", [-0.5, 2.5, -0.5, 2.5])
    assert labels(ax) == ("Input 2", "Input 0")


def test_action_values_along_a_line(ax):
    q = eligo.ActionValues(Discrete(3, start=5), Discrete(2, start=-1), eligo.OneHot())
    q.weights = [[1, 5, 3], [4, 2, 6]]
    eligo.plot_values(q, ax)
    eligo.plot_values(q, ax, action=-1)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[4, 5, 6], [1, 5, 3]]
    assert ax.lines[0].get_xdata().tolist() == [5, 6, 7]


def test_a_policy_on_its_own_grid_has_arrows_and_shows_ties(ax):
    agent = eligo.ActorCritic("FrozenLake-v1", runs=2)
    weights = np.zeros((2, 4, 16))
    weights[1, 2, 1] = weights[1, 1, 4] = 1
    agent.actor.weights = weights
    eligo.plot_policy(agent, ax, run=1)
    written = {text.get_position(): text.get_text() for text in ax.texts if text.get_text()}
    assert written == {(1, 0): "→", (0, 1): "↓"}
    assert (drawn(ax) == 4).sum() == 14
    chance = eligo.plot_policy(agent.actor, Figure().subplots(), run=1, action=2, grid=[[1, 0]])
    assert drawn(chance)[0] == pytest.approx([np.e / (np.e + 3), 0.25])


def test_a_gaussian_shows_its_mean_as_the_environment_gets_it(ax):
    policy = eligo.GaussianPolicy(Box(-2, 2), Box(-1, 1, (2,)), eligo.Identity())
    policy.weights = [[0, 0], [1, 0], [0, 0], [0, 0]]
    eligo.plot_policy(policy, ax, action=1, points=5, input_names=["Angle"])
    assert ax.lines[0].get_ydata().tolist() == [-1, -1, 0, 1, 1]
    assert labels(ax) == ("Angle", "Mean action, part 1")


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.BatchActorCritic])
def test_drawing_does_not_disturb_learning(learner, ax):
    watched, left_alone = (learner("CartPole-v1", runs=2, seed=0) for _ in range(2))
    watched.learn(5008)
    eligo.plot_policy(watched, ax, inputs=(2, 3))
    eligo.plot_values(watched, ax, run=1)
    assert np.array_equal(watched.learn(4992).curve(), left_alone.learn(10_000).curve())


def test_a_diverged_run_is_named_and_does_not_spoil_the_others(ax):
    agent = eligo.ActorCritic("CartPole-v1", runs=2, critic_lr=[1e30, 0.01], seed=0)
    with pytest.warns(eligo.DivergenceWarning):
        agent.learn(1000)
    assert np.isfinite(drawn(eligo.plot_policy(agent, ax, run=1, action=0))).all()
    assert eligo.plot_values(agent, Figure().subplots()).get_title() == "Run 0 (diverged)"


@pytest.mark.parametrize(
    ("env", "wrong", "error", "words"),
    [
        ("CartPole-v1", {"inputs": (0, 4)}, ValueError, "inputs must be at most 3"),
        ("CartPole-v1", {"inputs": (1, 1)}, ValueError, "two different"),
        ("CartPole-v1", {"at": [0, 0]}, ValueError, "at must be an observation"),
        ("CartPole-v1", {"low": 1, "high": 0}, ValueError, "low must be less"),
        ("CartPole-v1", {"low": [0, 0, 0]}, ValueError, "low must be a number"),
        ("CartPole-v1", {"grid": (2, 2)}, TypeError, "got grid"),
        ("CartPole-v1", {"run": 1}, ValueError, "run must be at most 0"),
        ("CartPole-v1", {"action": 2}, ValueError, "action must be at most 1"),
        ("CartPole-v1", {"action_names": ["left"]}, ValueError, "action_names must be 2 names"),
        ("CartPole-v1", {"points": 10**7}, MemoryError, "points"),
        ("FrozenLake-v1", {"grid": (3, 5)}, ValueError, "all 16 states"),
        ("FrozenLake-v1", {"grid": [[0, 16]]}, ValueError, "from 0 to 15"),
    ],
)
def test_a_wrong_argument_is_named(env, wrong, error, words, ax):
    with pytest.raises(error, match=words):
        eligo.plot_policy(eligo.ActorCritic(env), ax, **wrong)


def test_what_cannot_be_drawn_is_refused(ax):
    unbounded = eligo.ActorCritic("CartPole-v1", features=eligo.Identity())
    with pytest.raises(ValueError, match="give low="):
        eligo.plot_values(unbounded, ax)
    with pytest.raises(TypeError, match="policy must be"):
        eligo.plot_policy(unbounded.critic, ax)
    with pytest.raises(TypeError, match="with a critic"):
        eligo.plot_values(eligo.Reinforce("CartPole-v1", baseline=None), ax)


@pytest.mark.parametrize("name", ["ppo", "q-prop", "dqn", "hashed"])
def test_every_kind_of_learner_is_drawn_from_its_own_run(name):
    agent, (left, right) = subjects.trained(name), Figure().subplots(1, 2)
    at = np.full(agent.observation_space.shape, 0.25)
    where = {"run": 2, "at": at, "low": -0.5, "high": 0.25, "points": 4}
    values = agent.critic(at)[2]
    assert drawn(eligo.plot_values(agent, left, **where))[3, 3] == pytest.approx(values.max(), 1e-4)
    expected = agent.actor.mean(at)[2, 0] if name == "q-prop" else agent.actor.probs(at)[2, 0]
    assert drawn(eligo.plot_policy(agent, right, action=0, **where))[3, 3] == pytest.approx(
        expected, 1e-4
    )


def test_a_masked_learner_is_never_shown_taking_a_forbidden_action():
    agent, axes = eligo.QLearning("Taxi-v4", masked=True), Figure().subplots(1, 3)
    agent.critic.weights = [[1], [2], [3], [4], [5], [6]]
    # The passenger waits at the top left, where the taxi can pick up (4) but not go west (3).
    where = {"grid": [[1, 21]]}
    assert drawn(eligo.plot_policy(agent, axes[0], **where)).tolist() == [[4, 3]]
    assert drawn(eligo.plot_values(agent, axes[1], **where)).tolist() == [[5, 4]]
    np.testing.assert_equal(
        drawn(eligo.plot_values(agent, axes[2], action=4, **where)), [[5, np.nan]]
    )


def test_masks_that_are_not_known_must_be_given(ax):
    agent = eligo.Sarsa(subjects.walk(), masked=True, epsilon=0)
    agent.critic.weights = [[3], [2], [1]]
    with pytest.raises(ValueError, match="needs mask="):
        eligo.plot_policy(agent, ax)
    eligo.plot_policy(agent, ax, action=0, mask=lambda state: [state > 0, True, True])
    eligo.plot_values(agent, ax, mask=True)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0, 1, 1, 1, 1, 1], [3] * 6]


def test_discrete_inputs_are_drawn_at_their_values(ax):
    value = eligo.ValueFunction(MultiDiscrete([2, 3, 4], start=[5, 0, 0]), eligo.OneHot())
    value.weights = np.arange(24)
    eligo.plot_values(value, ax, inputs=(1, 0))
    assert drawn(ax).tolist() == [[1, 5, 9], [13, 17, 21]]
    assert ax.images[0].get_extent() == [-0.5, 2.5, 4.5, 6.5]


def test_a_nested_observation_names_its_inputs_and_can_give_the_rest(ax):
    value = eligo.ValueFunction(Dict(a=Discrete(2), b=Box(0, 1, (2,))), eligo.Identity())
    value.weights = [0, 10, 1, 100, 0]
    eligo.plot_values(value, ax, at={"a": 0, "b": [0, 0.5]}, points=3)
    assert drawn(ax).tolist() == [[50, 60], [50.5, 60.5], [51, 61]]
    assert labels(ax) == ("obs['a']", "obs['b'][0]")


def test_an_action_of_several_parts_is_drawn_by_part_and_valued_whole(ax):
    spaces = Discrete(2), MultiDiscrete([2, 3], start=[0, 4]), eligo.Constant()
    policy, q = eligo.SoftmaxPolicy(*spaces), eligo.ActionValues(*spaces)
    policy.weights, q.weights = np.log([[1], [1], [1], [2], [5]]), [[1], [2], [10], [30], [20]]
    eligo.plot_policy(policy, ax, part=1, action=6)
    assert ax.get_ylabel() == "Probability of action 6, part 1"
    eligo.plot_values(q, ax), eligo.plot_values(q, ax, action=[0, 6])
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([5 / 8, 32, 21])


def test_values_of_continuous_actions_need_an_action(ax):
    q = eligo.ActionValues(Discrete(2), Box(-1, 1, (1,)), eligo.Constant())
    q.weights = [[1], [2], [4]]
    with pytest.raises(ValueError, match="need action="):
        eligo.plot_values(q, ax)
    assert eligo.plot_values(q, ax, action=0.5).lines[0].get_ydata().tolist() == [3, 3]


def test_a_greedy_policy_and_a_loaded_learner_are_drawn(tmp_path):
    agent, axes = eligo.Sarsa("FrozenLake-v1"), Figure().subplots(1, 2)
    agent.critic.weights = np.eye(4)[:, np.arange(16) % 4]
    agent.save(tmp_path / "agent")
    eligo.plot_policy(eligo.load(tmp_path / "agent"), axes[0])
    eligo.plot_policy(eligo.GreedyPolicy(agent.critic), axes[1], grid=(4, 4))
    assert drawn(axes[0]).tolist() == drawn(axes[1]).tolist() == [[0, 1, 2, 3]] * 4


@pytest.mark.filterwarnings("ignore::eligo.DivergenceWarning")
def test_a_run_that_diverges_at_once_is_drawn_as_the_lowest_of_the_rest(ax):
    def learn(*rates):
        return eligo.ActorCritic("MountainCar-v0", critic_lr=rates, runs=2, seed=0).learn(20_000)

    broken = learn(1e30, 1e30)
    eligo.compare({"broken": broken, "sound": learn(0.01, 0.01)}).plot(ax)
    assert ax.lines[0].get_ydata() == pytest.approx(-200)
    assert ax.lines[1].get_ydata()[-1] > -200
    assert learn(1e30, 0).plot(ax).lines[-1].get_ydata() == pytest.approx(-200)
    assert np.isnan(broken.plot(ax).lines[-1].get_ydata()).all()
    assert legend(ax)[-1] == "2 of 2 diverged, no score"


def test_the_bars_of_one_choice_stand_side_by_side(ax):
    grid = {"dtype": ["float32", "float64"], "lam": [0, 0.5, 1]}
    eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, runs=2, steps=100).plot(ax)
    bars = np.array([each.get_segments() for each in ax.collections[:3]])[:, :, 0, 0]
    assert (np.diff(bars, axis=0) > 0.05).all()
    assert bars.mean(axis=0) == pytest.approx([0, 1])
