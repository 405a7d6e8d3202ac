import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

# Seeded and quick. FASTLITE_TEST_EXAMPLES asks for a longer search.
settings.register_profile(
    "fastlite",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FASTLITE_TEST_EXAMPLES", "20")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastlite")
