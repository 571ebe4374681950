import pytest

from runyard.spec import flags


@pytest.mark.parametrize(
    ("text", "mount"),
    [
        ("wiki", {"name": "wiki"}),
        ("wiki:2", {"name": "wiki:2"}),
        ("wiki:/data", {"name": "wiki", "mount": "/data"}),
        ("wiki:2:/a:b", {"name": "wiki:2", "mount": "/a:b"}),
    ],
)
def test_dataset_flag(text, mount):
    assert flags.parse_dataset(text) == mount


def test_workspace_flag_takes_the_mode_in_either_case():
    assert flags.parse_workspace("code:/w:RO") == {"name": "code", "mount": "/w", "mode": "ro"}
    assert flags.parse_workspace("code:ro") == {"name": "code", "mode": "ro"}


def test_flags_merge_mappings_extend_lists_and_replace_a_mount_of_the_same_name():
    base = {"env": {"A": "1", "B": "1"}, "ports": [8888], "datasets": [{"name": "a:1"}, {"name": "b"}]}
    given = {"env": {"B": "2"}, "ports": [6006, 8888], "datasets": [{"name": "a:2"}]}
    assert flags.override(base, given) == {
        "env": {"A": "1", "B": "2"},
        "ports": [6006, 8888],
        "datasets": [{"name": "b"}, {"name": "a:2"}],
    }


def test_another_thing_to_run_drops_what_belonged_to_the_old_one():
    base = {"name": "a", "recipe": "causal-lm", "params": {"seed": 1}, "processes": 2}
    assert flags.override(base, {"command": "ls"}) == {"name": "a", "command": "ls"}
    assert flags.override(base, {"script": "a.py"}) == {"name": "a", "script": "a.py", "processes": 2}
