import httpx
import pytest

from tests.support.replicas import free_port
from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.mark.full
def test_the_built_in_jupyterlab_keeps_its_token_where_its_port_is_open(tmp_path):
    with Server(tmp_path / "home", env={"RUNYARD_ISOLATION": "none"}) as server:
        server.client.update_cluster("local", allows_open_ports=True)
        port, command = free_port(), server.client.template("jupyterlab")["spec"]["command"]
        job = server.submit(command.replace("8888", str(port)), ports=[port])
        wait_for(lambda: server.client.job(job)["ports"][0]["answering"])
        assert httpx.get(f"http://127.0.0.1:{port}/api/terminals", trust_env=False).status_code == 403
