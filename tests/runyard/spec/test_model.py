import pytest

from runyard import JobSpec, SpecError


def errors(**keys):
    with pytest.raises(SpecError) as refusal:
        JobSpec.from_dict({"name": "a", "command": "true"} | keys)
    return {field: " ".join(messages) for field, messages in refusal.value.errors.items()}


def test_a_name_and_a_command_are_enough_and_nothing_is_added():
    assert JobSpec.from_dict({"name": "a", "command": "true"}).to_dict() == {"name": "a", "command": "true"}


def test_changes_made_in_place_are_submitted():
    spec = JobSpec(name="a", command="true")
    spec.env["A"] = "1"
    assert spec.to_dict()["env"] == {"A": "1"}
    assert JobSpec(name="b", command="true").env == {}


def test_a_misspelt_key_gets_the_right_one():
    assert errors(instnace="cpu.1") == {"instnace": 'Unknown key. Did you mean "instance"?'}
    assert errors(Env={}) == {"Env": 'Unknown key. Did you mean "env"?'}
    assert errors(datasets=[{"name": "d", "mont": "/d"}]) == {
        "datasets.0.mont": 'Unknown key. Did you mean "mount"?'
    }


@pytest.mark.parametrize(
    ("key", "value"),
    {"replicas": 0, "run_on": "last", "priority": "urgent", "preempt": "yes", "retries": -1}.items(),
)
def test_a_bad_scheduling_key_is_refused(key, value):
    assert list(errors(**{key: value})) == [key]


def test_a_default_that_is_stated_is_kept():
    spec = "{name: a, command: ls, replicas: 1, run_on: all, priority: normal, preempt: runonce, retries: 0}"
    assert JobSpec.from_yaml(spec).to_dict()["retries"] == 0


@pytest.mark.parametrize(
    ("mount", "advice"),
    [
        ("data", "as in /data"),
        ("./data", "as in /data"),
        ("~/data", "as in /data"),
        ("/", "system"),
        ("/tmp", "system"),
        ("/usr/local/data", "system"),
        ("//etc/", "system"),
        ("/./proc", "system"),
        ("/data/../etc", '".."'),
        ("/results", "overlaps the mount at /results"),
        ("/results/data", "overlaps the mount at /results"),
        ("/tmp /", "space"),
        ("/a\nb", "one line"),
    ],
)
def test_a_bad_mount_point_is_refused_with_the_fix(mount, advice):
    assert advice in errors(datasets=[{"name": "d", "mount": mount}])["datasets.0.mount"]


def test_default_mount_points_can_overlap_too():
    found = errors(datasets=[{"name": "d"}], workspaces=[{"name": "w", "mount": "/input"}])
    assert "overlaps the mount at /input/d" in found["workspaces.0.mount"]


def test_a_shared_prefix_is_no_overlap():
    mounts = [{"name": "d", "mount": mount} for mount in ("/data", "/data2/", "/usr2", "/tmp/x")]
    spec = JobSpec.from_dict({"name": "a", "command": "ls", "datasets": mounts})
    assert [mount.target for mount in spec.datasets] == ["/data", "/data2", "/usr2", "/tmp/x"]


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"command": None}, "command"),
        ({"command": "  "}, "command"),
        ({"command": "a\0b"}, "command"),
        ({"command": "\ud800"}, "command"),
        ({"name": ""}, "name"),
        ({"name": "x" * 201}, "name"),
        ({"script": "a.py"}, "script"),
        ({"command": None, "script": "--help"}, "script"),
        ({"args": ["a"]}, "args"),
        ({"params": {"a": 1}}, "params"),
        ({"processes": 2}, "processes"),
        ({"processes": True}, "processes"),
        ({"ports": [0]}, "ports.0"),
        ({"ports": [80, 80]}, "ports"),
        ({"env": {"1A": "x"}}, "env.1A"),
        ({"env": {"A": None}}, "env.A"),
        ({"max_runtime": "soon"}, "max_runtime"),
        ({"max_runtime": 0}, "max_runtime"),
        ({"workdir": "here"}, "workdir"),
    ],
    ids=ascii,
)
def test_a_fault_is_blamed_on_its_field(keys, field):
    assert list(errors(**keys)) == [field]


@pytest.mark.parametrize(("given", "seconds"), [(90, 90), ("90", 90), ("1d2h30m", 95400), ("2H5S", 7205)])
def test_durations(given, seconds):
    assert JobSpec(name="a", command="ls", max_runtime=given).max_runtime_seconds == seconds


def test_errors_survive_the_trip_through_the_api_form():
    error = SpecError({"datasets.0.mount": "Bad: very.", "name": ["One.", "Two."]})
    assert error.by_key() == {"datasets": ["datasets.0.mount: Bad: very."], "name": ["One.", "Two."]}
    assert SpecError.from_keys(error.by_key()).errors == error.errors
