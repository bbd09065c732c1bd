"""Policy-gradient reinforcement learning as the textbook states it, on a fast C++ core."""

from eligo import _registration
from eligo._fitting import DivergenceWarning
from eligo.batch import Batch
from eligo.batch_actor_critic import BatchActorCritic
from eligo.batch_learner import BatchLearner
from eligo.batch_reinforce import BatchReinforce
from eligo.collector import Collector
from eligo.comparison import Comparison, compare
from eligo.compiled import CompiledEnv
from eligo.dqn import DQN
from eligo.estimators import Estimate, monte_carlo_advantages, off_policy_value, policy_gradient
from eligo.features import (
    RBF,
    Aggregate,
    Constant,
    Features,
    Fourier,
    Identity,
    OneHot,
    PerAction,
    Polynomial,
    Table,
    Tiles,
)
from eligo.fitted import Iterations, fitted_q_iteration
from eligo.greedy import GreedyPolicy
from eligo.history import History
from eligo.learner import Learner, load
from eligo.mdp import FiniteMDP, FittedSolution, Solution
from eligo.network import MLP
from eligo.online import ActorCritic, AllActions, Reinforce
from eligo.optimizers import SGD, Adam, Optimizer
from eligo.pictures import plot_policy, plot_values
from eligo.policies import GaussianPolicy, SoftmaxPolicy
from eligo.ppo import PPO
from eligo.q_prop import QProp
from eligo.replay import ReplayBuffer
from eligo.returns import discounted_returns, gae, lambda_returns, n_step_returns, td_errors
from eligo.sarsa import QLearning, Sarsa
from eligo.schedule import Schedule
from eligo.sweep_result import SweepResult
from eligo.sweeps import sweep
from eligo.values import ActionValues, ValueFunction
from eligo.vector import VectorEnv, make_vec

__version__ = "0.2.0"

__all__ = [
    "DQN",
    "MLP",
    "PPO",
    "RBF",
    "SGD",
    "ActionValues",
    "ActorCritic",
    "Adam",
    "Aggregate",
    "AllActions",
    "Batch",
    "BatchActorCritic",
    "BatchLearner",
    "BatchReinforce",
    "Collector",
    "Comparison",
    "CompiledEnv",
    "Constant",
    "DivergenceWarning",
    "Estimate",
    "Features",
    "FiniteMDP",
    "FittedSolution",
    "Fourier",
    "GaussianPolicy",
    "GreedyPolicy",
    "History",
    "Identity",
    "Iterations",
    "Learner",
    "OneHot",
    "Optimizer",
    "PerAction",
    "Polynomial",
    "QLearning",
    "QProp",
    "Reinforce",
    "ReplayBuffer",
    "Sarsa",
    "Schedule",
    "SoftmaxPolicy",
    "Solution",
    "SweepResult",
    "Table",
    "Tiles",
    "ValueFunction",
    "VectorEnv",
    "compare",
    "discounted_returns",
    "fitted_q_iteration",
    "gae",
    "lambda_returns",
    "load",
    "make_vec",
    "monte_carlo_advantages",
    "n_step_returns",
    "off_policy_value",
    "plot_policy",
    "plot_values",
    "policy_gradient",
    "sweep",
    "td_errors",
]

_registration.register()
