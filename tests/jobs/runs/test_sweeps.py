import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.runs import actions
from jobs.runs.models import Job
from jobs.scheduler.queue import schedule
from jobs.scheduler.standing import standing_of
from runyard.errors import SpecError
from runyard.spec import JobSpec, Sweep
from runyard.spec.flags import choices_text, override, parse_choices
from runyard.spec.sweep import trial_spec
from webapp.forms.job import JobForm

GRID = {"values": {"learning_rate": [0.001, 0.01], "batch_size": [8, 16]}, "concurrency": 3}


def test_a_grid_queues_every_combination_and_keeps_to_its_cap(site):
    sweep = site.submit(recipe="causal-lm", params={"max_steps": 5}, sweep=GRID).sweep
    schedule()
    jobs = list(sweep.jobs.order_by("id"))
    assert [job.spec["params"] for job in jobs] == [
        {"max_steps": 5, "learning_rate": rate, "batch_size": size}
        for rate in (0.001, 0.01)
        for size in (8, 16)
    ]
    assert (jobs[0].name, [job.state for job in jobs]) == (
        "test learning_rate=0.001 batch_size=8",
        ["starting"] * 3 + ["queued"],
    )
    assert standing_of(jobs[3]).blocker == "sweep"
    actions.kill_sweep(site.owner, sweep)
    assert [job.state for job in sweep.jobs.order_by("id")] == ["stopping"] * 3 + ["killed"]


def test_one_bad_value_queues_nothing(site):
    with pytest.raises(SpecError, match=r"sweep\.values\.batch_size"):
        site.submit(recipe="causal-lm", sweep={"values": {"batch_size": [8, -1]}})
    assert not Job.objects.exists()


def test_a_random_sweep_follows_its_seed_and_its_ranges():
    values = {"rate": "loguniform(1e-5, 1e-1)", "layers": "int(1,3)", "kind": ["a", "b"]}
    trials = Sweep(method="random", count=200, values=values).trials()
    assert (
        trials
        == Sweep(method="random", count=200, values=values).trials()
        != Sweep(method="random", count=200, values=values, seed=1).trials()
    )
    assert 70 < sum(1e-5 <= trial["rate"] < 1e-3 for trial in trials) < 130
    assert {(trial["layers"], trial["kind"]) for trial in trials} == {
        (n, kind) for n in (1, 2, 3) for kind in "ab"
    }


def test_values_reach_a_script_as_arguments_and_a_command_as_variables():
    trial = {"lr": 0.1, "note": "$(x) {lr}"}
    assert trial_spec({"name": "a", "script": "t.py", "args": ["-l", "{lr}", "{other}"]}, trial)["args"] == [
        *("-l", "0.1", "{other}", "--note=$(x) {lr}")
    ]
    assert trial_spec({"name": "a", "command": "t $lr"}, trial)["env"] == {"lr": "0.1", "note": "$(x) {lr}"}


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        ({"values": {}}, "Name a parameter"),
        ({"values": {"a": parse_choices("logunifrom(1,2)")}}, "or uniform"),
        ({"values": {"a": []}}, "at least one value"),
        ({"values": {"a": "uniform(0,1)"}}, "goes with the method random"),
        ({"values": {"a": "uniform(1,0)"}}, "lower one first"),
        ({"values": {"a": [1]}, "method": "random"}, "Give a count"),
        ({"values": {name: [*range(7)] for name in "abc"}}, "343 jobs"),
        ({"values": {"a": [1]}, "concurency": 1}, "concurrency"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(sweep, cause):
    with pytest.raises(SpecError, match=cause):
        JobSpec.from_dict({"name": "a", "command": "ls", "sweep": sweep})


@given(
    st.lists(
        st.one_of(st.text(st.sampled_from('a1,."( \\\né=')), st.integers(), st.booleans(), st.floats(-9, 9)),
        min_size=1,
    )
)
def test_values_come_back_from_their_text(choices):
    assert parse_choices(choices_text(choices)) == choices


def test_the_scheduling_keys_come_back_from_the_form_and_from_yaml():
    spec = {
        "name": "a",
        "command": "ls",
        "max_runtime": "1d",
        "replicas": 2,
        "run_on": "first",
        "priority": "low",
    }
    spec |= {
        "preempt": "resumable",
        "retries": 2,
        "notify": {"when": "failure", "email": True, "webhook": "hook"},
    }
    spec["sweep"] = {
        "method": "random",
        "values": {"a": [1, "x,y", "2"], "b": "int(1,4)"},
        "count": 3,
        "seed": 4,
    }
    assert (
        JobForm.from_spec(spec).spec().to_dict()
        == JobSpec.from_yaml(JobSpec(**spec).to_yaml()).to_dict()
        == spec
    )


def test_a_flag_adds_its_name_to_those_that_a_template_sweeps():
    merged = override({"sweep": {"values": {"a": [1]}, "concurrency": 2}}, {"sweep": {"values": {"b": [2]}}})
    assert merged == {"sweep": {"values": {"a": [1], "b": [2]}, "concurrency": 2}}
