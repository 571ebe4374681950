"""One of everything that a route can name, and a way to undo what a request did to it."""

import io
import json
import re
import zipfile
from contextlib import contextmanager

from django.db import transaction

from jobs.accounts.actions import create_sign_in_link, invitations, tokens
from jobs.accounts.models import User
from jobs.compute import catalogue, engines
from jobs.pipelines import actions as pipelines
from jobs.pipelines.glue import plan as glue
from jobs.runs.actions import kill
from jobs.runs.templates import save_template
from jobs.scheduler import fleet
from jobs.secrets import actions as secrets
from jobs.secrets import connections
from jobs.storage.actions import workspaces
from jobs.transfers import actions as transfers
from runyard import JobSpec
from tests.support.trees import write_tree
from tests.webapp.access.table import GLUE, NO_SLURM, PASSWORD, SPEC


def make_things(site, folder):
    owner, files, archive = site.owner, {"a": b"a"}, io.BytesIO()
    code = site.push_code(files)
    kill(owner, job := site.submit(ports=[8888], code={"upload": code.digest}))
    write_tree(job.results.root, files)
    shared, private, lent = (workspaces.create(owner, name) for name in ("shared", "private", "lent"))
    for workspace in (shared, private, lent):
        write_tree(workspace.volume.root, files)
    workspaces.share(owner, shared)
    workspaces.share(owner, lent, "other", "ro")
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("a", "a")
    transfers.cancel(owner, transfer := transfers.results_to_dataset(owner, job, "copy"))
    invitation, invitation_secret = invitations.create(site.lead, site.team)
    someone = User.objects.create_user("someone", password=PASSWORD)
    return {
        "job_id": job.pk,
        "sweep_id": site.submit(sweep={"values": {"X": [1]}}).sweep_id,
        "pipeline_id": pipelines.start(owner, glue.plan(owner, **GLUE)).pk,
        "node_id": fleet.add(site.admin, "joined")[0].pk,
        "engine_id": engines.add(site.admin, "hpc", "slurm", NO_SLURM).pk,
        "code_id": code.pk,
        "cluster_id": job.cluster_id,
        "instance_id": job.instance_id,
        "image_id": catalogue.add(site.admin, "bert").pk,
        "template_id": save_template(owner, "t", JobSpec(**SPEC)).pk,
        "personal_template": save_template(owner, "own", JobSpec(**SPEC), scope="personal").pk,
        "dataset_id": site.push("d", files).dataset_id,
        "model_id": site.push_model("m", files).model_id,
        "upload_id": site.upload("u", {"a.zip": archive.getvalue()}).pk,
        "workspace_id": shared.pk,
        "private": private.pk,
        "lent": lent.pk,
        "transfer_id": transfer.pk,
        "secret_id": secrets.create(owner, "s", PASSWORD, team="default").pk,
        "personal_secret": secrets.create(owner, "own", PASSWORD).pk,
        "connection_id": connections.create(
            owner, "c", "s3", "s3://data", username="key-id", password=PASSWORD
        ).pk,
        "token_id": tokens.issue(owner, "t", "1d")[0].pk,
        "invitation_id": invitation.pk,
        "invitation": invitation_secret,
        "link": create_sign_in_link(someone),
        "user_id": someone.pk,
        "folder": str(write_tree(folder, files)),
        **dict.fromkeys(["team", "team_name"], "default"),
        "username": "owner",
        "number": 1,
        "port": 8888,
        "path": "a",
        "new_path": "b",
        "tab": "results",
        "name": "causal-lm",
    }


@contextmanager
def rolled_back():
    undone = transaction.atomic()
    undone._from_testcase = True  # as Django's TestCase does, so that durable blocks may run inside
    with undone:
        yield
        transaction.set_rollback(True)


def filled_in(body, things):
    """A row's body as JSON, with each {name} replaced."""
    return re.sub(r"\{(\w+)\}", lambda name: things[name[1]], json.dumps(body))
