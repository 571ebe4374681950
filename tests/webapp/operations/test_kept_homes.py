"""What each release stored opens whole. `tests/fixtures/make_home.py` made these homes."""

import json
import socket
import tarfile
from pathlib import Path

import pytest

from runyard import __version__
from tests.support.furnished import WHAT_IT_PRINTS, answer_to
from tests.support.server import Server

HOMES = Path(__file__).parents[2] / "fixtures/homes"


def test_a_home_of_this_release_is_kept():
    assert (HOMES / f"{__version__}.tar.xz").exists()


def as_then(now, then):
    """Without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


@pytest.mark.full
@pytest.mark.parametrize("kept", sorted(HOMES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_kept_home_answers_as_it_did_and_its_work_goes_on(kept, tmp_path):
    with tarfile.open(kept) as archive:
        archive.extractall(tmp_path, filter="data")
    # The built-in node takes the name of the machine that it is on.
    here = f'"node": "{socket.gethostname()}"'
    notes = json.loads((tmp_path / "notes.json").read_text().replace('"node": "kept"', here))
    server = Server(tmp_path / "home", "--cpus", "1")
    restored = server.manage("restore", tmp_path / "backup")
    assert restored.returncode == 0, restored.stderr
    with server:
        for route, then in notes["answers"].items():
            assert as_then(answer_to(server, route), then) == then, route
        server.client.login(server.url, username="member", password="a long password", save=False).close()

        # Its points were still in its spool.
        assert server.wait(notes["unnoticed"])["state"] == "succeeded"
        assert server.text(notes["unnoticed"]) == "up\ndone\n"
        assert server.client.metric(notes["unnoticed"], "loss")["values"] == [0.5]

        assert server.wait(notes["queued"])["state"] == "succeeded"
        assert server.text(notes["queued"]).endswith(WHAT_IT_PRINTS)

        spec = server.client.job(notes["trained"])["spec"]
        spec["inputs"] = [{"job": notes["trained"], "mount": "/earlier"}]
        spec["params"]["resume_from"] = "/earlier/checkpoint-2"
        resumed = server.run(**spec)["id"]
        assert server.state(resumed) == "succeeded", server.text(resumed)
        before, after = (server.client.metric(job, "train/loss") for job in (notes["trained"], resumed))
        assert after["steps"] == before["steps"][2:] == [3, 4]
        assert after["values"] == pytest.approx(before["values"][2:], abs=1e-4)
