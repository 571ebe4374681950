import pytest

from jobs.runs import lifecycle
from tests.support.people import signed_in
from tests.support.trees import write_tree

ASKED = {"question": "007", "context": "$(it) was <b>I</b>"}


def ended(job):
    lifecycle.move(job, "starting")
    lifecycle.move(job, "succeeded")
    return job


def test_a_question_is_a_job_on_the_fine_tuned_model(site):
    job, api = site.submit(recipe="squad", params={"max_length": 64}), signed_in(site.teammate)
    assert api.post(f"/api/v1/jobs/{job.pk}/ask/", ASKED).status_code == 409
    write_tree(ended(job).results.root, {"model/config.json": b"{}"})
    spec = api.post(f"/api/v1/jobs/{job.pk}/ask/", ASKED).json()["spec"]
    assert spec["inputs"] == [{"job": job.pk, "path": "model", "mount": "/input/model"}]
    assert spec["params"].items() >= (ASKED | {"model": "/input/model", "max_length": 64}).items()
    assert list(api.post(f"/api/v1/jobs/{job.pk}/ask/", ASKED | {"context": "x" * 10**6}).json()) == [
        "context"
    ]


def test_a_job_that_only_evaluated_is_asked_about_the_same_weights(site):
    site.push("weights")
    params = {"model": "/input/weights", "train_data": "/input/weights", "max_steps": 0}
    job = ended(site.submit(recipe="squad", params=params, datasets=[{"name": "weights"}], env={"A": "b"}))
    site.push("weights", {"newer": b"w"})
    spec = signed_in(site.owner).post(f"/api/v1/jobs/{job.pk}/ask/", ASKED).json()["spec"]
    assert (spec["datasets"][0]["name"], spec["env"]) == ("weights:1", {"A": "b"})


@pytest.mark.parametrize(
    ("name", "config", "is_offered"),
    [
        ("a", b'{"architectures": ["BertForQuestionAnswering"]}', True),
        ("a", b"{}", False),
        ("my-bert", b"", True),
    ],
)
def test_a_model_that_may_answer_has_the_box_for_those_who_can_launch(site, client, name, config, is_offered):
    version = site.push_model(name, {"config.json": config})
    for user, expected in [(site.teammate, is_offered), (site.viewer, False)]:
        client.force_login(user)
        assert (b'id="try-it"' in client.get(f"/models/{version.model_id}/").content) == expected
