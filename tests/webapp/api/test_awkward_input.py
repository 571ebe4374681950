"""Input of the kinds that Python, SQLite or the file system cannot hold is refused with its cause."""

import json
from base64 import b64encode

import pytest

from jobs.compute import engines
from tests.support.people import signed_in
from tests.support.spools import replica_of


@pytest.fixture
def api(site):
    return signed_in(site.admin)


def post(api, route, body):
    return api.post(
        f"/api/v1/{route}",
        body if isinstance(body, str) else json.dumps(body),
        content_type="application/json",
    )


@pytest.mark.parametrize(
    ("depth", "words"), [(31, "Not a valid string"), (32, "32 levels"), (100_000, "32 levels")]
)
def test_json_may_be_nested_only_so_deep(api, depth, words):
    answer = post(api, "workspaces/", '{"name": ' + "[" * depth + "]" * depth + "}")
    assert (answer.status_code, words in answer.text) == (400, True)


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("admin/engines/test/", {"executor": "é\ud800"}, '\\"é?\\" is not a valid choice'),
        ("admin/retention/", {"é\ud800": 1}, '"é?":["A rule has only'),
    ],
    ids=["value", "key"],
)
def test_a_refusal_can_quote_half_a_character(api, route, body, words):
    answer = post(api, route, body)
    assert (answer.status_code, words in answer.text) == (400, True)


def test_an_engines_instance_cannot_have_more_memory_than_any_node(site, api):
    engines.add(site.admin, "hpc", "slurm", {})
    answer = post(api, "instances/", {"name": "a", "cluster": "hpc", "cpus": 1, "memory_bytes": 2**63})
    assert (answer.status_code, list(answer.json())) == (400, ["memory_bytes"])


def test_a_recipes_parameter_fits_64_bits(api):
    file = {"model": "llama-tiny", "train_data": "python-docs", "save_folder": "saved"}
    answer = post(
        api, "pretraining/plan/", {"text": json.dumps(file | {"parameters": {"max_length": 10**400}})}
    )
    assert (answer.status_code, answer.json()) == (
        400,
        {"parameters": ["parameters.max_length: This number is too large."]},
    )


def test_cursors_beyond_any_file_or_table_are_refused(site, api):
    replica_of(job := site.submit()).spool.log.touch()
    for digits in (12, 15):
        answer = api.get(f"/api/v1/jobs/{job.pk}/logs/lines/", {"around": "9" * digits + "-0"})
        assert (answer.status_code, list(answer.json())) == (400, ["around"])
    assert api.get("/api/v1/jobs/", {"cursor": b64encode(b"p=" + b"9" * 5000).decode()}).status_code == 404


@pytest.mark.parametrize("odd", ["\0", "\ud800"], ids=["NUL", "half a character"])
def test_text_that_postgresql_cannot_hold_is_not_stored_as_json(api, odd):
    engine = {"name": "k8s", "executor": "kubernetes", "settings": {"claim": "a", "image": "a\\u0000"}}
    assert post(api, "admin/engines/", engine).status_code == 201
    instance = {"name": "a", "cluster": "k8s", "cpus": 1, "memory_bytes": "1GiB"}
    glue = {"finetune_hparams": {"finetune_ckpts": ["some/bert"], "tasks": ["cola"], odd: 1}}
    for route, body, key in [
        ("admin/engines/", {"name": "a", "executor": "slurm", "settings": {"setup": odd}}, "settings"),
        ("instances/", instance | {"options": {"annotations": {"a": odd}}}, "options"),
        ("pipelines/", {"text": json.dumps(glue), "scheme": "finetune"}, "finetune_hparams"),
    ]:
        answer = post(api, route, body)
        assert (answer.status_code, list(answer.json())) == (400, [key])
