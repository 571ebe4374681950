import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.people import newcomer


@pytest.mark.parametrize("loss", ["membership", "token"])
def test_an_open_socket_closes_on_someone_who_may_no_longer_watch(server, loss):
    job = server.submit("while true; do echo tick; sleep 0.05; done")
    with newcomer(server, "default", "viewer") as viewer:
        username, token = viewer.me()["username"], viewer.create_token("socket")
        with server.socket(f"/ws/jobs/{job}/", {"Authorization": f"Bearer {token['token']}"}) as socket:
            while "tick" not in socket.recv(60):
                pass
            if loss == "membership":
                server.client.remove_member(username, team="default")
            else:
                viewer.revoke_token(token["id"])
            with pytest.raises(ConnectionClosed, match="4404"):
                list(socket)
    assert server.state(job) == "running"
