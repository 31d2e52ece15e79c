import kernalign as ka
import numpy as np
import pytest
from hypothesis import settings

# PyTorch is a large download, so its tests run only when named: `pytest tests/pytorch`.
# The folder must not be called torch, or it would be imported in place of the missing package.
collect_ignore = ["pytorch"]

pytest.register_assert_rewrite("support")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def restore_threads():
    before = ka.get_num_threads()
    yield
    ka.set_num_threads(before)
