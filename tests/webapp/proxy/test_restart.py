import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.ports import App, visitor
from tests.support.server import Server


@pytest.mark.full
def test_a_server_stops_cleanly_under_open_connections_and_the_next_knows_the_visitor(tmp_path):
    with Server(tmp_path / "home") as server:
        app = App(server).wait()
        with visitor(app.url) as http:
            http.get(server.sign_in_link())
            http.get("/", follow_redirects=True)
            with app.socket(server.headers) as line, http.stream("GET", "/events") as events:
                assert (events.status_code, server.stop()) == (200, 0)
                with pytest.raises(ConnectionClosed):
                    line.recv(60)
            assert "ERROR" not in server.output()
            server.start()
            assert http.post("/").status_code == 200
