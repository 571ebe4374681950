import pytest

from training.supervisor.idleness import Idleness


def ends_at(readings=lambda now: {}, used_at=lambda now: 0, log_bytes=lambda now: 0):
    """The second at which a timeout of 10 minutes strikes, if it does within an hour."""
    now = 0
    idleness = Idleness(600, lambda: now)
    for now in range(1, 3600):
        idleness.observe({"job": {"cpu_percent": 0.5}} | readings(now), used_at(now), log_bytes(now))
        if idleness.is_over():
            return now
    return None


def test_a_server_that_only_wakes_now_and_then_is_idle():
    assert ends_at(lambda now: {"job": {"cpu_percent": 0 if now % 20 else 60}}) == 600


@pytest.mark.parametrize(
    "work",
    [
        {"job": {"cpu_percent": 15}},
        {"job": {"cpu_percent": None}},
        {"job": {"cpu_percent": 1, "network_receive_bytes_per_second": 1e6}},
        {"gpu0": {"utilization_percent": 40}},
    ],
)
def test_the_time_counts_from_the_end_of_work(work):
    assert ends_at(lambda now: work if now <= 900 else {}) == 1500


def test_the_time_counts_from_the_last_visit_or_output():
    assert ends_at(used_at=lambda now: min(now, 900)) == ends_at(log_bytes=lambda now: min(now, 900)) == 1500


def test_an_idle_job_is_ended(bench):
    record = bench.start("sleep 600", idle_timeout=1).wait()
    assert (record.cause, record.message) == ("idle", "Nobody used it and it did no work for 1 s.")
