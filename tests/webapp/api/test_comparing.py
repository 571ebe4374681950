import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from jobs.runs.models import Job
from tests.support.spools import event, log, replica_of

SEED = "0e12345678901234567890"  # a float, but too much for a decimal
FORMULA = '=HYPERLINK("x")<b>'


@pytest.fixture
def jobs(site, client):
    made = []
    for user, rate, losses in [
        (site.owner, "1e-3", [3, 1, 2]),
        (site.teammate, "0.001", [4, 1.5]),
        (site.owner, "2e-4", []),
    ]:
        made.append(
            site.submit(
                user, name=f"run {len(made)}", command=f"train --lr {rate} --seed={SEED}", labels=[rate]
            )
        )
        replica = replica_of(made[-1])
        if losses:
            log(replica, range(len(losses)), losses)
            log(replica, [0], -1, name=FORMULA)
            event(replica, "params", values={"depth": str(len(losses))})
    log(replica_of(site.submit(site.outsider)), [0], 0, name="theirs")
    client.force_login(site.viewer)
    return [job.pk for job in made]


def test_a_comparison_has_the_differences_and_the_best_and_last_values(client, jobs):
    found = client.get("/api/v1/compare/", {"jobs": f"{jobs[1]},{jobs[0]}"}).json()
    assert {each["name"]: each["values"] for each in found["parameters"] if each["differs"]} == {
        "command": [f"train --lr {rate} --seed={SEED}" for rate in ("0.001", "1e-3")],
        "depth": ["2", "3"],
    }
    assert [(score["last"], score["best"]) for score in found["metrics"][0]["scores"]] == [(1.5, 1.5), (2, 1)]


@pytest.mark.parametrize("path", ["/api/v1/compare/", "/api/v1/compare/metrics.csv", "/jobs/compare/"])
def test_one_job_of_another_team_or_a_bad_number_refuses_the_comparison(client, jobs, path):
    assert client.get(path, {"jobs": f"{jobs[0]},{jobs[-1] + 1}"}).status_code == 404
    assert client.get(path, {"jobs": "1,x"}).status_code == 400


@pytest.mark.parametrize(
    ("api", "page", "order"),
    [
        ("sort=metric:loss", "sort=loss", [1, 0, 2]),
        ("sort=-metric:loss", "sort=loss&order=desc", [0, 1, 2]),
        ("sort=param:lr", "sort=lr", [2, 1, 0]),
        ("sort=metric:theirs", "sort=theirs", [2, 1, 0]),
        ("user=OWNER&sort=param:depth", "user=OWNER&sort=param:depth", [0, 2]),
        ("label=0.001", "label=0.001", [1]),
        ("search=N 2&state=queued", "q=N 2&state=queued", [2]),
    ],
)
def test_the_list_filters_and_sorts(client, jobs, api, page, order):
    listed, following = [], f"/api/v1/jobs/?limit=1&{api}"
    while following:
        answer = client.get(following).json()
        listed, following = listed + [job["id"] for job in answer["results"]], answer["next"]
    shown = re.findall(r'id="job-(\d+)"', client.get(f"/jobs/?{page}").text)
    assert listed == [int(each) for each in shown] == [jobs[index] for index in order]


@pytest.mark.parametrize(
    "path", ["/jobs/?sort=loss", "/jobs/?label=0.001", "/jobs/compare/?jobs={}", "/cluster/", "/metrics"]
)
def test_more_jobs_take_no_more_queries(site, client, jobs, path):
    def count():
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path.format(",".join(map(str, jobs)))).status_code == 200
        return len(queries)

    Job.objects.update(state="running")
    before = count()
    for _ in range(5):
        jobs.append((job := site.submit(labels=["0.001"])).pk)
        log(replica_of(job), [0], 1)
    Job.objects.update(state="running")
    assert count() == before


def test_prometheus_gets_the_running_jobs_of_its_users_teams(client, jobs):
    Job.objects.exclude(pk=jobs[1]).update(state="running")
    families = {
        each.name: each.samples for each in text_string_to_metric_families(client.get("/metrics").text)
    }
    assert {
        (each.labels["job_id"], each.labels["name"], each.value) for each in families["runyard_job_metric"]
    } == {
        (str(jobs[0]), "loss", 2),
        (str(jobs[0]), FORMULA, -1),
    }
    assert families["runyard_node_memory_bytes"][0].value > 0
    assert {each.labels["state"]: each.value for each in families["runyard_jobs"] if each.value} == {
        "running": 2,
        "queued": 1,
    }
