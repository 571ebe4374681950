import socket

import pytest

from runyard import Client
from runyard.errors import ServerUnreachable


@pytest.mark.timeout(60)  # without a limit of its own, a wait bears with a silent server for five minutes
@pytest.mark.parametrize("wait", [Client.wait, Client.wait_for_pipeline])
def test_a_limited_wait_ends_when_the_server_is_gone(wait):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            Client(f"http://127.0.0.1:{deaf.getsockname()[1]}", "token") as client,
            pytest.raises(ServerUnreachable),
        ):
            wait(client, 1, timeout=0.1)
