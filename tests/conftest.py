import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# These spend their time on learning to the end, on statistics or in SciPy.
SLOW = {"defaults", "docs", "estimators", "mdp", "q_prop", "statistics"}


def pytest_itemcollected(item):
    if item.path.stem.removeprefix("test_") in SLOW:
        item.add_marker(pytest.mark.slow)
