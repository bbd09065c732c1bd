"""Policy-gradient reinforcement learning as the textbook states it, on a fast C++ core."""

from eligo import _registration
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
from eligo.history import History
from eligo.learner import Learner
from eligo._fitting import DivergenceWarning
from eligo.batch import Batch
from eligo.batch_actor_critic import BatchActorCritic
from eligo.batch_learner import BatchLearner
from eligo.batch_reinforce import BatchReinforce
from eligo.collector import Collector
from eligo.estimators import Estimate, monte_carlo_advantages, off_policy_value, policy_gradient
from eligo.mdp import FiniteMDP, Solution
from eligo.optimizers import SGD, Adam, Optimizer
from eligo.online import ActorCritic, AllActions, Reinforce
from eligo.policies import GaussianPolicy, SoftmaxPolicy
from eligo.returns import discounted_returns, gae, lambda_returns, n_step_returns, td_errors
from eligo.schedule import Schedule
from eligo.values import ActionValues, ValueFunction
from eligo.vector import VectorEnv, make_vec

__version__ = "0.1.0"

__all__ = [
    "RBF",
    "ActionValues",
    "ActorCritic",
    "Aggregate",
    "Constant",
    "DivergenceWarning",
    "Features",
    "Fourier",
    "GaussianPolicy",
    "History",
    "Identity",
    "Learner",
    "OneHot",
    "PerAction",
    "Polynomial",
    "Reinforce",
    "Schedule",
    "SoftmaxPolicy",
    "Table",
    "Tiles",
    "ValueFunction",
    "VectorEnv",
    "discounted_returns",
    "gae",
    "lambda_returns",
    "make_vec", "AllActions", "Batch", "BatchActorCritic", "BatchLearner", "BatchReinforce", "Collector", "Estimate", "monte_carlo_advantages", "off_policy_value", "policy_gradient", "FiniteMDP", "Solution", "SGD", "Adam", "Optimizer",
    "n_step_returns",
    "td_errors",
]

_registration.register()
