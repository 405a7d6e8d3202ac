import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["emulation.plugin"]
pytest.register_assert_rewrite("support")

# Seeded and quick. FASTLITE_TEST_EXAMPLES asks for a longer search.
settings.register_profile(
    "fastlite",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FASTLITE_TEST_EXAMPLES", "3" if "QEMU_CPU" in os.environ else "20")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastlite")
