import pytest

from benchmarks.cluster import fault_run
from tests.support.production import new_cluster

pytestmark = pytest.mark.full


@pytest.mark.timeout(900)
def test_200_jobs_come_through_the_death_of_every_part(tmp_path):
    with new_cluster(tmp_path, nodes=3, cpus=3, copies=2, settings=fault_run.SETTINGS) as cluster:
        found = fault_run.run(cluster, seed=7, jobs=200, rounds=1)
    assert found.violations == []
    assert set(found.faults) == set(fault_run.FAULTS)
    assert found.states.total() == 200 and min(found.lines, found.points) > 1000
