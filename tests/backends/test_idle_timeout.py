import pytest


@pytest.mark.full
def test_an_idle_job_ends_and_a_working_one_goes_on(server):
    working = server.submit("while :; do echo step; sleep 0.1; done", idle_timeout="4s")
    server.wait_for_text(working, "step")
    idle = server.run("sleep 600", idle_timeout="6s")
    assert (idle["state"], idle["reason"]) == ("killed", "idle")
    assert server.state(working) == "running"
