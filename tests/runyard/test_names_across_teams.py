"""What a bare name means to someone who is in two teams."""

import pytest

from runyard import Client, RunyardError
from tests.support.trees import write_tree


@pytest.fixture(scope="module")
def token(shared_server):
    admin = shared_server.client
    admin.create_user("both")
    for team in ("left", "right"):
        admin.create_team(team)
        admin.add_member("both", team=team)
    return shared_server.manage("createtoken", "both").stdout.strip()


@pytest.fixture
def in_team(shared_server, token):
    return lambda team: Client(shared_server.url, token, team=team)


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path, {"a": b"a"})


def test_a_repeated_delete_does_not_reach_the_other_team(in_team, source):
    for team in ("left", "right"):
        in_team(None).push_dataset(f"{team}/twin", source)
    with pytest.raises(RunyardError, match="Write right/twin or left/twin"):
        in_team(None).delete_dataset("twin")
    in_team("left").delete_dataset("twin")
    with pytest.raises(RunyardError, match=r"in the team left.*write right/twin"):
        in_team("left").delete_dataset("twin")
    assert in_team("left").dataset_version("right/twin:1")["team"] == "right"


def test_the_team_that_gets_a_share_does_not_choose_the_workspace(in_team):
    for team in ("left", "right"):
        in_team(team).create_workspace("code")
    in_team("left").share_workspace("code", "right", mode="ro")
    shared = in_team("left").share_workspace("code", "right")
    assert (shared["team"], shared["shares"]) == ("left", [{"team": "right", "mode": "ro"}])
    assert in_team("right").workspace("code")["shares"] == []


@pytest.mark.parametrize("team", ["left", None])
def test_a_version_does_not_quietly_start_a_namesake(in_team, source, team):
    name = in_team("right").create_model(f"theirs-{team}")["name"]
    with pytest.raises(RunyardError, match=f"Write right/{name} to add"):
        in_team(team).upload_model_version(name, source)
    assert in_team(team).upload_model_version(f"right/{name}:2", source)["team"] == "right"


def test_a_mistyped_team_is_not_an_empty_one(in_team):
    with pytest.raises(RunyardError, match='Did you mean "right"'):
        list(in_team(None).datasets(team="rihgt"))
