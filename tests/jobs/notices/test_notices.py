"""Against a real mail server and a real HTTP server, both on loopback."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from jobs.diagnosis import findings
from jobs.diagnosis.models import Kind
from jobs.notices import outbox
from jobs.runs import actions, lifecycle
from jobs.runs.models import Notice, State
from jobs.scheduler import queue
from jobs.secrets import actions as secrets
from runyard.errors import SpecError
from tests.support.production import free_port
from webapp import services


@pytest.fixture
def mailbox(site, settings):
    messages = []

    class Keeper:
        async def handle_DATA(self, server, session, envelope):
            messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Keeper(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    server.start()
    for name, value in services.email(f"smtp://127.0.0.1:{server.port}").items():
        setattr(settings, name, value)
    settings.EMAIL_BACKEND, settings.RUNYARD_SENDS_EMAIL = "django.core.mail.backends.smtp.EmailBackend", True
    site.owner.email = "owner@example.com"
    site.owner.save()
    yield messages
    server.stop()


@pytest.fixture
def hook(site, settings):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings.RUNYARD_IMPORT_ALLOW, settings.RUNYARD_PUBLIC_URL = (
            ["127.0.0.1"],
            "https://runyard.example.com",
        )
        settings.RUNYARD_HOME.mkdir(exist_ok=True)
        secrets.create(site.owner, "hook", f"http://127.0.0.1:{server.server_port}/private-path")
        yield server
        server.shutdown()


def fail(job):
    lifecycle.move(job, State.FAILED, reason="setup", message="It broke.")
    outbox.send_due()
    return job


def notices_of(job):
    return list(job.events.filter(state="").values_list("message", flat=True))


def test_a_failure_is_mailed_and_posted_once_with_the_name_as_mere_text(site, mailbox, hook):
    job = fail(site.submit(name="<!channel> ünï", notify={"email": True, "webhook": "hook"}))
    outbox.send_due()
    (message,), (body,), url = mailbox, hook.bodies, f"https://runyard.example.com/jobs/{job.pk}/"
    assert (message["To"], message["Subject"]) == (
        "owner@example.com",
        f"[Runyard] Job {job.pk} failed: <!channel> ünï",
    )
    assert "It broke." in message.get_content() and url in message.get_content()
    assert (body["text"], body["job"]["state"]) == (
        f"Job {job.pk} failed: &lt;!channel&gt; ünï\nIt broke.\n{url}",
        "failed",
    )


def test_a_finding_is_sent_once_while_the_job_goes_on(site, mailbox, hook):
    job = site.submit(notify={"email": True, "webhook": "hook", "when": "failure"})
    queue.schedule()
    for _ in range(2):
        findings.record(job.attempts.get(), findings.Found(Kind.IDLE_GPU, "It idles.", "Take fewer."))
    outbox.send_due()
    (message,), (body,) = mailbox, hook.bodies
    assert message["Subject"] == f"[Runyard] Job {job.pk} needs a look: test"
    assert (body["text"].splitlines()[1], body["job"]["state"]) == ("It idles. Take fewer.", "starting")
    assert body["event"] == "finding"


def test_on_failure_alone_a_kill_says_nothing_and_a_sweep_speaks_once_at_its_end(site, hook):
    actions.kill(site.owner, site.submit(notify={"webhook": "hook", "when": "failure"}))
    sweep = site.submit(notify={"webhook": "hook"}, sweep={"values": {"A": [1, 2, 3]}}).sweep
    actions.kill_sweep(site.owner, sweep)
    outbox.send_due()
    assert [body["text"].splitlines()[:2] for body in hook.bodies] == [
        [f"Sweep {sweep.pk} has ended: test", "3 killed."]
    ]


def test_a_receiver_that_is_down_is_tried_again_and_one_that_refuses_is_not(site, hook):
    hook.statuses = [503, 404]
    job = fail(site.submit(notify={"webhook": "hook"}))
    Notice.objects.update(due_at=timezone.now())
    outbox.send_due()
    assert notices_of(job) == [
        "The webhook notice will be tried again. The receiver answered with status 503.",
        "The webhook notice was not sent. The receiver answered with status 404.",
    ]
    assert Notice.objects.get().due_at is None


def test_a_webhook_passes_the_address_guard(site, hook, settings):
    settings.RUNYARD_IMPORT_ALLOW = []
    (said,) = notices_of(fail(site.submit(notify={"webhook": "hook"})))
    assert "not a public address" in said and "private-path" not in said and hook.bodies == []


def test_a_notice_that_could_never_be_sent_is_refused_at_submission(site):
    with pytest.raises(SpecError) as refusal:
        site.submit(notify={"email": True, "webhook": "missing"})
    assert refusal.value.errors.keys() == {"notify.email", "notify.webhook"}
