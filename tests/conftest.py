import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.fixtures"]

gc.set_threshold(20_000)  # with torch and Django loaded, collections are slow

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true", WANDB_ERROR_REPORTING="false"
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def without_the_developers_login(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNYARD_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
        for name in ("RUNYARD_URL", "RUNYARD_TOKEN", "RUNYARD_TEAM"):
            patch.delenv(name, raising=False)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs everything, so there a skip means that a test silently stopped running."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Only tests that need a GPU may be skipped in CI: {report.longrepr}"
    return report
