"""No page has a serious fault by axe-core, an error in the console, or a sideways scroll."""

from urllib.parse import urlsplit

import pytest
from django.urls import URLPattern, get_resolver, resolve

from tests.browser import showroom
from tests.browser.inspection import Inspector
from tests.browser.showroom import FAILED, FINISHED, LONG_NAMED, QUEUED, RUNNING
from tests.support import nvml
from tests.support.server import Server

LISTS = [
    *("/", "/jobs/", "/pipelines/", "/templates/", "/cluster/", "/datasets/", "/workspaces/", "/models/"),
    *("/transfers/", "/secrets/", "/connections/", "/teams/", "/teams/default/", "/audit/"),
    *(
        f"/console/{tab}"
        for tab in ("", "teams/", "clusters/", "images/", "storage/", "retention/", "usage/")
    ),
]
WHEN_EMPTY = [
    *LISTS,
    *("/jobs/new/", "/jobs/compare/", "/pretrain/", "/pipelines/new/", "/pipelines/glue/", "/account/"),
]
WHEN_FULL = [
    *LISTS,
    *(f"/jobs/{job}/" for job in (RUNNING, QUEUED)),
    f"/jobs/compare/?jobs={FINISHED},{LONG_NAMED},4,5",
    *("/sweeps/1/", "/pipelines/1/", "/pipelines/2/", "/transfers/1/", "/workspaces/1/"),
    *("/datasets/1/", "/datasets/1/versions/1/?path=labels.csv", "/models/1/", "/models/1/versions/1/"),
]
# Their other tabs are like those of a page above.
FIRST_TAB_WHEN_FULL = [
    *(
        f"/jobs/{FAILED}/",
        f"/jobs/{LONG_NAMED}/",
        f"/jobs/{LONG_NAMED}/logs/",
        f"/jobs/{LONG_NAMED}/results/",
    ),
    f"/jobs/{FINISHED}/",
    *(f"/jobs/new/?clone={FINISHED}", "/templates/1/"),
]
REFUSALS = {"/no-such-page/": 404, f"/jobs/{FINISHED}/ports/8888/": 404}
SIGNED_OUT = ["/sign-in/", "/join/{invitation}/"]
# Not ours to judge, but their scripts must run under our content security policy.
DJANGO_ADMIN = ["/admin/", "/admin/runs/job/", "/admin/accounts/user/1/change/"]
NOT_PAGES = {
    *("health", "prometheus"),
    # Parts of a page
    *("job-summary", "job-files", "job-profile", "job-stacks", "job-time", "job-preview", "job-preflight"),
    *("pipeline-preview", "pretrain-preview"),
    # Actions, which lead to a page
    *("sign-in-link", "sign-out", "sso", "openid_connect_callback", "switch-team", "template-delete"),
    *("job-import", "job-kill", "job-tensorboard"),
}


def test_the_tour_leaves_no_page_out():
    routes = {
        entry.name for entry in get_resolver().url_patterns if isinstance(entry, URLPattern) and entry.name
    }
    paths = {*WHEN_EMPTY, *WHEN_FULL, *FIRST_TAB_WHEN_FULL, *REFUSALS, *SIGNED_OUT} - {"/no-such-page/"}
    assert {resolve(urlsplit(path).path).url_name for path in paths} == routes - NOT_PAGES


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_every_page_empty_and_full(sign_in, tmp_path):
    env = nvml.build(tmp_path, nvml.h100s(2)) | {"HF_HUB_OFFLINE": "1"}
    with Server(tmp_path / "home", "--cpus", "4", env=env) as server:
        page = sign_in(server)
        inspector = Inspector(page)
        inspector.label = "empty"
        for path in WHEN_EMPTY:
            inspector.visit(path)

        invitation = showroom.fill(server, tmp_path)
        inspector.label = "full"
        for path in WHEN_FULL:
            inspector.visit(path)
        for path in FIRST_TAB_WHEN_FULL:
            inspector.visit(path, tabs=False)
        for path, status in REFUSALS.items():
            inspector.visit(path, status)
        for path in DJANGO_ADMIN:
            assert page.goto(path).ok
        page.context.clear_cookies()
        for path in SIGNED_OUT:
            inspector.visit(path.format(invitation=invitation))
    assert not inspector.faults, "\n".join(inspector.faults)
