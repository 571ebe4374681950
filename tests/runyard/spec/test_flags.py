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


@pytest.mark.parametrize(
    ("key", "old", "flag", "merged"),
    [
        ("datasets", {"name": "a:1", "mount": "/d"}, "a:2", [{"name": "a:2", "mount": "/d"}]),
        ("datasets", {"name": "a", "mount": "/d"}, "a:/e", [{"name": "a", "mount": "/e"}]),
        ("datasets", {"name": "a", "mount": "/d"}, "b:/d/", [{"name": "b", "mount": "/d/"}]),
        ("workspaces", {"name": "w", "mount": "/w"}, "w:ro", [{"name": "w", "mount": "/w", "mode": "ro"}]),
        ("workspaces", {"name": "w"}, "two/w", [{"name": "two/w"}]),
        ("inputs", {"model": "m:1", "mount": "/m"}, "model:m:2", [{"model": "m:2", "mount": "/m"}]),
        ("inputs", {"job": 1, "checkpoint": 5}, "job:2@latest", [{"job": 2, "checkpoint": "latest"}]),
        ("inputs", {"job": 1}, "job:2", [{"job": 1}, {"job": 2}]),
    ],
)
def test_a_mount_takes_the_place_of_its_namesake_or_of_what_is_mounted_there(key, old, flag, merged):
    parse = {
        "datasets": flags.parse_dataset,
        "workspaces": flags.parse_workspace,
        "inputs": flags.parse_input,
    }
    result = flags.override({key: [old]}, {key: [parse[key](flag)]})
    assert result == {key: merged}
    assert flags.to_command(result).count(" --") == len(merged)


def test_the_command_for_a_mount_does_not_depend_on_the_order_of_its_keys():
    spec = {"workspaces": [{"mode": "ro", "mount": "/w", "name": "w"}]}
    assert flags.to_command(spec).endswith("--workspace w:/w:ro")


def test_a_variable_takes_its_value_from_the_last_source_named():
    base = {"env": {"A": "1"}, "secrets": {"B": "b"}}
    assert flags.override(base, {"env": {"B": "2"}, "secrets": {"A": "a"}}) == {
        "env": {"B": "2"},
        "secrets": {"A": "a"},
    }


def test_an_empty_key_in_a_file_takes_nothing_from_the_template():
    base = {"recipe": "causal-lm", "env": {"A": "1"}}
    assert flags.override(base, {"command": None, "env": None}) == base
