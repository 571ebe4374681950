import pytest

from training.supervisor.launch import Secrets
from training.supervisor.links import MAX_LINKS, Links

WANDB = "https://wandb.example.com/team/demo/runs/3x9"
MLFLOW = "http://mlflow.example.com:5000/#/experiments/1/runs/ab12"


def found(events):
    return [(event["name"], event["url"]) for event in events.of("link")]


@pytest.mark.parametrize(
    ("text", "links"),
    [
        (f"wandb: 🚀 View run at {WANDB}\n", [("W&B", WANDB)]),
        (f"wandb: View run \x1b[33mlook at me\x1b[0m at: \x1b[34m\x1b[4m{WANDB}\x1b[0m\n", [("W&B", WANDB)]),
        (f"🏃 View run first at: {MLFLOW}\n" * 2, [("MLflow", MLFLOW)]),
        ("View run at https://ci.example.com/7\n", []),
    ],
)
def test_a_trackers_own_announcement_becomes_a_link(events, text, links):
    Links(events).find_in(text)
    assert found(events) == links


@pytest.mark.parametrize("url", ["javascript:alert(1)", "//a", "https://me:pw@a/", "https://a/\nb", 7, None])
def test_only_a_plain_web_address_is_a_link(events, url):
    assert not Links(events).add("name", url)


def test_links_are_limited_but_can_be_replaced(events):
    links = Links(events)
    assert [links.add(str(n), WANDB) for n in range(MAX_LINKS + 1)] == [True] * MAX_LINKS + [False]
    assert links.add("0", MLFLOW)


def test_a_job_announces_links_but_none_that_holds_a_secret(bench):
    source = f"""
import os
from runyard import track
track.link("Report", "https://example.com/" + os.environ["WANDB_NAME"])
track.link("Leak", "https://example.com/?key=" + os.environ["WANDB_API_KEY"])
print("View run at {WANDB}")
"""
    replica = bench.python(source, secrets=Secrets({"WANDB_API_KEY": "very-secret"}, ["very-secret"]))
    replica.succeed()
    links = {event["name"]: event["url"] for event in replica.events("link")}
    assert links == {"Report": "https://example.com/test", "W&B": WANDB}
    assert "One was skipped" in replica.events("notice")[0]["text"]
