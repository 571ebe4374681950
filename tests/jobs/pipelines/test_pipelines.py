import json
import re

import pytest

from jobs import hints
from jobs.pipelines import actions, advancing, submitting
from jobs.pipelines.plan import plan
from jobs.runs.models import Job
from jobs.runs.results import delete_results
from jobs.scheduler.reconcile import reconcile
from runyard.errors import Conflict, SpecError
from tests.support.trees import write_tree

RUN = {"command": "true"}
STEPS = {
    "train": RUN,
    "score": RUN | {"for_each_checkpoint_of": "train"},
    "plot": RUN | {"after": "score"},
    "report": RUN | {"after": "train"},
}
FILE = {"name": "a", "steps": STEPS}


def test_steps_follow_checkpoints_and_ends_with_those_mounted(play):
    run = play(FILE)
    assert run.states() == {"train": "queued", "score": "waiting", "plot": "waiting", "report": "waiting"}
    run.save(train := run.job("train"), 5)
    score = run.job("score", 5)
    assert (score.name, score.spec["env"]) == ("a-score-5", {"CHECKPOINT_STEP": "5"})
    assert [(each["job"], each["step"], each["mount"]) for each in score.resolved["inputs"]] == [
        (train.pk, 5, "/input-checkpoint")
    ]
    run.end(score)
    assert run.job("plot", 5).spec["inputs"] == [{"job": score.pk, "mount": "/input/score"}]
    run.end(run.job("plot", 5))
    run.end(train)
    assert run.row.state == "running"
    run.end(run.job("report"))
    assert (run.row.state, Job.objects.count()) == ("succeeded", 4)


def test_the_schedulers_timer_moves_it_without_any_message(site, play):
    run = play({"name": "a", "steps": {"next": RUN | {"after": (first := site.submit()).pk}}})
    run.end(first)
    assert run.job("next").spec["inputs"] == [{"job": first.pk, "mount": f"/input/job-{first.pk}"}]
    run.end(run.job("next"), "failed")
    reconcile()
    assert (hints.ADVANCE_PIPELINES,) not in site.sent
    actions.retry(site.owner, run.row, "next")
    reconcile()
    assert (hints.ADVANCE_PIPELINES,) in site.sent


def test_two_processes_that_saw_the_same_step_due_submit_it_once(play, monkeypatch):
    run = play(FILE)
    monkeypatch.setattr(advancing, "advance_all", lambda: None)
    run.save(run.job("train"), 5)
    [due] = [cell for cell in run.cells if cell.state == "due"]
    for _ in range(2):
        submitting.submit_or_note_refusal(run.row, due)
    assert Job.objects.count() == 2


def test_a_failure_skips_what_follows_until_it_is_retried_alone(site, play):
    run = play(FILE)
    for step in (1, 2):
        run.save(run.job("train"), step)
        run.end(run.job("score", step), "failed")
    run.end(run.job("train"))
    run.end(run.job("report"))
    assert (run.row.state, run.states()["plot 2"]) == ("failed", "skipped")
    actions.retry(site.lead, run.row, "score", 2)
    assert [run.states()[name] for name in ("score 1", "score 2", "plot 2")] == [
        "failed",
        "queued",
        "waiting",
    ]
    assert (run.row.state, run.job("score", 2).owner) == ("running", site.owner)
    with pytest.raises(Conflict, match="is queued"):
        actions.retry(site.owner, run.row, "score", 2)
    run.end(run.job("score", 2))
    assert run.states()["plot 2"] == "queued"


def test_killing_it_kills_its_own_jobs_and_a_racing_submission(site, play, monkeypatch):
    other = site.submit()
    run = play({"name": "a", "steps": STEPS | {"other": RUN | {"after": other.pk}}})
    run.save(run.job("train"), 1)
    monkeypatch.setattr(advancing, "advance_all", lambda: None)
    run.save(run.job("train"), 2)
    stale, [due] = run.row, [cell for cell in run.cells if cell.state == "due"]
    actions.kill(site.owner, run.row)
    submitting.submit_or_note_refusal(stale, due)
    assert list(Job.objects.order_by("id").values_list("state", flat=True)) == ["queued", "killed", "killed"]
    assert run.row.state == "killed"


def test_a_checkpoint_that_a_preemption_caused_adds_no_jobs(play):
    run = play(FILE)
    for step in (10, 13, 20, 25):
        run.save(run.job("train"), step, checkpoint_every=10, max_steps=25)
    assert [cell.checkpoint for cell in run.cells if cell.step.name == "score"] == [10, 20, 25]


def test_a_retried_recipe_continues_the_run_whose_checkpoints_were_used(site, play):
    run = play({"name": "a", "steps": STEPS | {"train": {"recipe": "masked-lm"}}})
    run.save(first := run.job("train"), 10)
    run.end(first, "failed")
    actions.retry(site.owner, run.row, "train")
    second = run.job("train")
    assert second.spec["params"] == {"resume_from": "/input-resume"}
    assert (second.resolved["inputs"][0]["job"], second.resolved["inputs"][0]["step"]) == (first.pk, 10)
    run.save(second, 20)
    assert [run.job("score", step).resolved["inputs"][0]["job"] for step in (10, 20)] == [first.pk, second.pk]


def test_a_step_that_cannot_be_submitted_fails_with_the_cause_and_can_be_retried(site, play):
    run = play(FILE)
    (train := run.job("train")).checkpoints.create(
        attempt=1, step=1, path="gone", created_at=train.created_at
    )
    advancing.advance_all()
    [cell] = [cell for cell in run.cells if cell.state == "failed"]
    assert f"Job {train.pk} has no checkpoint in its results" in cell.message
    with pytest.raises(Conflict, match="has no checkpoint"):
        actions.retry(site.owner, run.row, "score")
    write_tree(train.results.root, {"gone": b"back"})
    actions.retry(site.owner, run.row, "score")
    assert run.states()["score 1"] == "queued"


def test_a_job_that_saves_no_checkpoint_leaves_the_pipeline_failed(play):
    run = play({"name": "a", "steps": {name: STEPS[name] for name in ("train", "score")}})
    run.end(run.job("train"))
    assert (run.row.state, run.states()["score"]) == ("failed", "skipped")


def test_later_steps_get_the_dataset_as_it_was_at_the_launch(site, play):
    site.push("data")
    run = play({"name": "a", "steps": {"b": RUN, "c": RUN | {"after": "b", "datasets": [{"name": "data"}]}}})
    site.push("data", {"new": b"new"})
    run.end(run.job("b"))
    assert run.job("c").resolved["datasets"][0]["version"] == 1


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (
            {"after": "trian"},
            'steps.last.after: Name a step above this one, or give a job\'s number. Did you mean "train"?',
        ),
        ({"after": "last"}, "steps.last.after: Name a step above"),
        ({"after": 99}, "steps.last.after: The team default has no job 99."),
        ({"for_each_checkpoint_of": "plot"}, "plot runs for each checkpoint itself"),
        ({"after": "train", "for_each_checkpoint_of": "train"}, "not both"),
        ({"after": "train", "results": "/input"}, "steps.last.after: /input/train overlaps"),
        ({"sweep": {"values": {"a": [1]}}}, "steps.last.sweep: A step is one job"),
        ({"datasets": [{"name": "none"}]}, "steps.last.datasets.0.name: The team default has no dataset"),
    ],
)
def test_a_mistake_in_any_step_is_found_before_the_first_runs(site, step, cause):
    with pytest.raises(SpecError, match=re.escape(cause)):
        plan(site.owner, json.dumps({"name": "a", "steps": STEPS | {"last": RUN | step}}))


def test_results_stay_while_a_step_may_still_need_them(site, play):
    run = play({"name": "a", "steps": {"b": RUN, "c": RUN | {"after": "b"}, "d": RUN}})
    run.end(first := run.job("b"))
    run.end(run.job("c"), "failed")
    with pytest.raises(Conflict, match=f"Pipeline {run.id} needs the results of job {first.pk} for c"):
        delete_results(site.owner, first)
    run.end(run.job("d"))
    delete_results(site.owner, first)


def test_a_followed_jobs_checkpoints_that_are_gone_are_passed_over(site, play):
    job = site.submit()
    for step in (1, 2):
        job.checkpoints.create(attempt=1, step=step, path=f"at-{step}", created_at=job.created_at)
    write_tree(job.results.root, {"at-2": b"w"})
    run = play({"name": "a", "steps": {"score": RUN | {"for_each_checkpoint_of": job.pk}}})
    assert run.states() == {"score 2": "queued"}


def test_a_worker_submits_what_the_launch_does_not_wait_for(play):
    play({"name": "a", "steps": {f"step{number}": RUN for number in range(12)}})
    assert Job.objects.count() == 10
    advancing.advance_all()
    assert Job.objects.count() == 12
