"""Who gets what on every route. `owner`, a member of the team, made everything that the routes name."""

from typing import Any, NamedTuple

PEOPLE = ("owner", "teammate", "viewer", "outsider", "anonymous", "lead", "admin")
# Sent to the sign-in page, or told 401 by the API.
OUT = "signed out"
NO_SLURM = {"slurm_bin": "/no/such/folder"}


class Row(NamedTuple):
    statuses: tuple[int | str, ...]
    body: Any = None
    query: str = ""
    ids: dict[str, str] | None = None  # in place of the usual things


def public(ok):
    return (ok,) * len(PEOPLE)


def signed_in(ok=200):
    return ok, ok, ok, ok, OUT, ok, ok


def team(ok=200):
    return ok, ok, ok, 404, OUT, ok, ok


def members(ok, outsider=404):
    return ok, ok, 403, outsider, OUT, ok, ok


def managers(ok):
    return ok, 403, 403, 404, OUT, ok, ok


def team_admins(ok):
    return 403, 403, 403, 404, OUT, ok, ok


def server_admins(ok=200, outsider=403):
    return 403, 403, 403, outsider, OUT, 403, ok


def owner_alone(ok, admin=404):
    return ok, 404, 404, 404, OUT, 404, admin


def reading(kind):
    return {
        f"GET api:{kind}-files": Row(team()),
        f"GET api:{kind}-file": Row(team()),
        f"GET api:{kind}-archive": Row(team()),
        f"GET api:{kind}-preview": Row(team(), query="path=a"),
        f"POST api:{kind}-bundle": Row(team(), {"files": [{"path": "a"}]}),
    }


def gets(statuses, *routes):
    return {f"GET {route}": Row(statuses) for route in routes}


IN_TEAM = {"team": "default"}
SPEC = {"name": "a", "command": "ls"}
CONNECTION = {"name": "new", "kind": "git", "prefix": "https://git.example/", "password": "a-long-password"}
GLUE = {"text": "finetune_hparams: {finetune_ckpts: [some/bert], tasks: [cola]}", "scheme": "finetune"}
QUESTION = {"question": "Who?", "context": "I."}
PASSWORD = "a long enough password"
ANY_TEAMS_ADMINS = (403, 403, 403, 200, OUT, 200, 200)
DAV_ROOTS = ("api:workspace-dav", "api:workspace-dav-bare")

ROUTES = {
    # Signing in
    **gets(public(200), "health", "sign-in", "join"),
    "POST sign-in": Row(public(200)),
    "GET sign-in-link": Row(public(302)),
    "POST sign-out": Row(public(OUT)),
    "POST join": Row((302, 302, 302, 302, 400, 302, 302)),
    "POST sso": Row(public(404)),  # it is off here
    "GET openid_connect_callback": Row(public(404)),
    "POST api:login": Row(public(201), {"username": "someone", "password": PASSWORD}),
    "POST api:sign-up": Row(
        public(201), {"invitation": "{invitation}", "username": "new", "password": PASSWORD}
    ),
    "POST api:join": Row(signed_in(), {"invitation": "{invitation}"}),
    "POST api:password": Row(signed_in(204), {"new_password": PASSWORD}),
    "PATCH api:email": Row(signed_in(), {"email": "someone@example.com"}),
    "POST api:tokens": Row(signed_in(201), {"name": "new"}),
    "DELETE api:token": Row(owner_alone(204)),
    # Lists, which show each user their own
    **gets(signed_in(), "dashboard", "jobs", "templates", "datasets", "workspaces", "models", "transfers"),
    **gets(signed_in(), "secrets", "connections", "teams", "audit", "account"),
    **gets(signed_in(), "api:jobs", "api:templates", "api:datasets", "api:workspaces", "api:models"),
    **gets(signed_in(), "api:transfers", "api:secrets", "api:connections", "api:teams", "api:audit"),
    **gets(signed_in(), "api:me", "api:tokens", "api:clusters", "api:instances", "api:schema"),
    # Teams
    **gets(team(), "team", "api:team", "api:members"),
    "POST switch-team": Row(signed_in(302)),
    "POST api:teams": Row(server_admins(201), {"name": "new"}),
    "DELETE api:team": Row(server_admins(409, outsider=404)),
    "POST api:members": Row(server_admins(201, outsider=404), {"username": "someone"}),
    "PATCH api:member": Row(team_admins(200), {"role": "admin"}),
    "DELETE api:member": Row(managers(204)),
    "GET api:invitations": Row(team_admins(200)),
    "POST api:invitations": Row(team_admins(201), {}),
    "DELETE api:invitation": Row((404, 404, 404, 404, OUT, 204, 204)),
    # Jobs
    **gets(team(), "job", "job-tab", "job-summary", "job-files"),
    **gets(team(), "api:job", "api:logs", "api:metrics", "api:telemetry", "api:checkpoints"),
    **gets(
        team(),
        "api:log-lines",
        "api:metrics-csv",
        "api:telemetry-csv",
        "api:texts",
        "api:profiles",
        "job-profile",
    ),
    **{
        f"GET {route}": Row(team(), query="jobs={job_id}")
        for route in ("compare", "api:compare", "api:compare-csv")
    },
    **gets(signed_in(), "cluster", "api:node-telemetry", "prometheus"),
    "GET job-port": Row((410, 403, 403, 404, OUT, 403, 403)),  # the job has ended
    "GET job-create": Row(members(200, outsider=200)),
    "POST job-create": Row(members(302, outsider=302)),
    "GET job-import": Row(signed_in(302)),
    "POST job-import": Row(members(400, outsider=400)),
    "POST api:spec-import": Row(members(200, outsider=200), {"text": "perian job create --image a"}),
    "POST job-preflight": Row(members(200, outsider=200)),
    "POST api:check-spec": Row(members(200, outsider=400), SPEC | IN_TEAM),
    "GET pretrain": Row(members(200, outsider=200)),
    "POST pretrain": Row(members(400, outsider=400)),
    "POST pretrain-preview": Row(members(200, outsider=200)),
    "POST api:pretraining-plan": Row(
        members(200, outsider=200),
        {"text": "{model: llama-tiny, train_data: python-docs, save_folder: saved}"},
    ),
    "POST job-preview": Row(members(200, outsider=200)),
    "POST job-tensorboard": Row(members(302)),
    "POST api:tensorboard": Row(members(200)),
    "POST job-kill": Row(managers(302)),
    "POST api:jobs": Row(members(201, outsider=400), SPEC | IN_TEAM),
    "POST api:kill": Row(managers(200)),
    "POST api:preempt": Row(managers(409)),  # the job has ended
    "POST api:resume": Row(managers(409)),
    **gets(team(), "sweep", "api:sweep"),
    "GET api:sweeps": Row(signed_in()),
    "POST api:sweep-kill": Row(managers(200)),
    "POST api:ask-job": Row(members(409), QUESTION),
    "POST api:ask-model": Row(members(201), QUESTION),
    # Pipelines
    **gets(signed_in(), "pipelines", "api:pipelines"),
    **gets(members(200, outsider=200), "pipeline-create", "glue"),
    "POST pipeline-create": Row(members(400, outsider=400)),
    "POST glue": Row(members(400, outsider=400)),
    "POST pipeline-preview": Row(members(200, outsider=200)),
    "POST api:pipeline-plan": Row(members(200, outsider=200), GLUE),
    "POST api:pipelines": Row(members(201, outsider=201), GLUE),
    **gets(team(), "pipeline", "api:pipeline", "api:pipeline-table"),
    "POST api:pipeline-kill": Row(managers(200)),
    "POST api:pipeline-retry": Row(managers(409), {"step": "cola"}),
    # Nodes
    "GET api:admin-nodes": Row(server_admins()),
    "POST api:admin-nodes": Row(server_admins(201), {"name": "new"}),
    "PATCH api:admin-node": Row(server_admins(), {"drained": True}),
    "DELETE api:admin-node": Row(server_admins(204)),
    "POST api:admin-node-token": Row(server_admins()),
    "PATCH api:admin-team-quota": Row(server_admins(), {"gpu_quota": 1}),
    **{f"POST api:node-{call}": Row(public(OUT)) for call in ("greeting", "join", "report", "launch")},
    **reading("result"),
    "DELETE api:result-files": Row(managers(204)),
    # Uploaded code
    **gets(signed_in(), "api:code-uploads", "api:code-limits"),
    "GET api:job-code": Row(team()),
    "PUT api:code-uploads": Row(members(400, outsider=400), query="team=default"),  # the body is no archive
    "POST api:code-offer": Row(members(200, outsider=400), {"digest": "0" * 64} | IN_TEAM),
    "DELETE api:code-upload": Row(managers(204)),
    # Templates
    "GET template-edit": Row(managers(200)),
    "POST template-edit": Row(managers(400)),
    "POST template-delete": Row(managers(302)),
    **gets(team(), "api:template", "api:template-export"),
    "GET api:built-in-template-export": Row(signed_in()),
    "POST api:templates": Row(members(201, outsider=400), {"name": "new", "spec": SPEC} | IN_TEAM),
    "POST api:template-import": Row(members(201, outsider=400), SPEC, "team=default&scope=team"),
    "PATCH api:template": Row(managers(200), {"name": "new"}),
    "DELETE api:template": Row(managers(204)),
    "GET api:template, a personal one": Row(owner_alone(200), ids={"template_id": "personal_template"}),
    # Datasets and models
    **gets(team(), "dataset", "dataset-version", "api:dataset", "api:dataset-version", "api:dataset-jobs"),
    **gets(team(), "model", "model-version", "api:model", "api:model-version", "api:model-jobs"),
    **reading("dataset"),
    **reading("model"),
    "POST api:dataset-register": Row(server_admins(201), {"dataset": "new", "path": "{folder}"}),
    "POST api:models": Row(members(201, outsider=400), {"name": "new"} | IN_TEAM),
    **{f"PATCH api:{kind}": Row(managers(200), {"description": "new"}) for kind in ("dataset", "model")},
    **{
        f"DELETE api:{kind}{part}": Row(managers(204))
        for kind in ("dataset", "model")
        for part in ("", "-version")
    },
    "POST api:uploads": Row(members(201, outsider=400), {"dataset": "new"} | IN_TEAM),
    "POST api:upload-plan": Row(owner_alone(200), {"files": []}),
    "PUT api:upload-file": Row(owner_alone(204)),
    "PUT api:upload-bundle": Row(owner_alone(204)),
    "POST api:upload-finish": Row(owner_alone(201)),
    "POST api:upload-unpack": Row(owner_alone(202), {}),
    "DELETE api:upload": Row(owner_alone(204)),
    # Workspaces. The usual one is shared with the team to read and write.
    **gets(team(), "workspace", "api:workspace", "api:workspace-jobs"),
    **reading("workspace"),
    "POST api:workspaces": Row(members(201, outsider=400), {"name": "new"} | IN_TEAM),
    "DELETE api:workspace": Row(managers(204)),
    "POST api:workspace-shares": Row(managers(200), {"team": "other"}),
    "DELETE api:workspace-share": Row(managers(204)),
    "POST api:workspace-plan": Row(members(200), {"files": []}),
    "PUT api:workspace-file": Row(members(204)),
    "PUT api:workspace-bundle": Row(members(204)),
    "DELETE api:workspace-file": Row(members(204)),
    "GET api:workspace-file, a private one": Row(
        owner_alone(200, admin=200), ids={"workspace_id": "private"}
    ),
    "PUT api:workspace-file, lent to read": Row(
        (204, 404, 404, 403, OUT, 404, 204), ids={"workspace_id": "lent"}
    ),
    "PUT api:workspace-dav-file, lent to read": Row(
        (204, 404, 404, 403, OUT, 404, 204), ids={"workspace_id": "lent"}
    ),
    **gets(team(), *DAV_ROOTS, "api:workspace-dav-file"),
    **{f"PROPFIND {route}": Row(team(207)) for route in (*DAV_ROOTS, "api:workspace-dav-file")},
    **{f"DELETE {route}": Row(members(400)) for route in DAV_ROOTS},
    "PUT api:workspace-dav-file": Row(members(204)),
    "DELETE api:workspace-dav-file": Row(members(204)),
    "COPY api:workspace-dav-file": Row(members(201)),
    "MOVE api:workspace-dav-file": Row(members(201)),
    "MKCOL api:workspace-dav-file": Row(members(201), ids={"path": "new_path"}),
    "PROPPATCH api:workspace-dav-file": Row(members(400)),
    # Transfers
    **gets(team(), "transfer", "api:transfer"),
    "POST api:imports": Row(
        members(202, outsider=400), {"dataset": "new", "source": "s3://data/a"} | IN_TEAM
    ),
    "POST api:to-dataset": Row(members(202), {"dataset": "new"}),
    "POST api:to-model": Row(members(202), {"model": "new"}),
    "POST api:export": Row(members(202), {"url": "s3://data/out"}),
    "POST api:transfer-cancel": Row(managers(200)),
    "POST api:transfer-retry": Row(managers(202)),
    # Secrets and connections
    **gets(team(), "api:secret", "api:connection"),
    "POST api:secrets": Row(members(201, outsider=400), {"name": "new", "value": PASSWORD} | IN_TEAM),
    "PATCH api:secret": Row(managers(200), {"value": PASSWORD}),
    "DELETE api:secret": Row(managers(204)),
    "GET api:secret, a personal one": Row(owner_alone(200), ids={"secret_id": "personal_secret"}),
    "POST api:rotate-key": Row(server_admins(), {}),
    "POST api:connections": Row(members(201, outsider=400), CONNECTION | IN_TEAM),
    "PATCH api:connection": Row(managers(200), {"region": "eu-west-1"}),
    "DELETE api:connection": Row(managers(204)),
    # The console
    **gets(
        server_admins(),
        "console",
        "console-teams",
        "console-clusters",
        "console-storage",
        "console-retention",
    ),
    **gets(server_admins(), "api:admin-users", "api:admin-teams", "api:admin-storage", "api:admin-retention"),
    **gets(ANY_TEAMS_ADMINS, "console-usage", "api:usage", "api:usage-csv"),
    "GET api:admin-retention-preview": Row(server_admins(), query="days=1"),
    "POST api:admin-retention": Row(server_admins(), {"days": 1}),
    "POST api:admin-storage-measure": Row(server_admins(202)),
    "POST api:admin-users": Row(server_admins(201), {"username": "new"}),
    "PATCH api:admin-user": Row(server_admins(), {"admin": True}),
    "POST api:admin-user-link": Row(server_admins(201)),
    "PATCH api:cluster": Row(server_admins(), {"allows_open_ports": False}),
    "GET api:engines": Row(server_admins()),
    "POST api:engines": Row(server_admins(201), {"name": "new", "executor": "slurm", "settings": NO_SLURM}),
    "POST api:engine-settings-test": Row(server_admins(), {"executor": "slurm", "settings": NO_SLURM}),
    "PATCH api:engine": Row(server_admins(), {"drained": True}),
    "DELETE api:engine": Row(server_admins(204)),
    "POST api:engine-test": Row(server_admins()),
    "POST api:engine-import": Row(server_admins(409)),
    "GET api:job-submissions": Row(team()),
    "GET api:job-stacks": Row(members(409)),  # the job has ended
    "GET job-stacks": Row(members(200)),
    "GET job-time": Row(team()),
    "POST api:instances": Row(server_admins(201), {"name": "new", "cpus": 3}),
    "PATCH api:instance": Row(server_admins(), {"offered": False}),
    "DELETE api:instance": Row(server_admins(409)),
    "PATCH api:instance-price": Row(server_admins(), {"hourly_price": 2.5}),
    "GET console-images": Row(server_admins()),
    "GET api:images": Row(signed_in()),
    "POST api:images": Row(server_admins(201), {"name": "new"}),
    "PATCH api:image": Row(server_admins(), {"tags": ["2"]}),
    "DELETE api:image": Row(server_admins(204)),
}

SOCKETS = {
    "ws/jobs/": (True, True, True, True, False, True, True),
    "ws/jobs/<int:job_id>/": (True, True, True, False, False, True, True),
    "ws/jobs/<int:job_id>/exec/": (True, False, False, False, False, False, False),
    "": (False,) * len(PEOPLE),
}
