import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.ports import WEB_APP, App, visitor
from tests.support.replicas import free_port
from tests.support.server import BIN, Server
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

LOADED = "The app has loaded"
# Every way in which a page can make the browser send a request elsewhere, short of leading the tab there.
REACH_FOR = """async (url) => {
  const settled = (target) => new Promise((done) => (target.onload = target.onerror = done));
  const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
  for (const method of ["GET", "POST"]) {
    const options = { method, mode: "no-cors", credentials: "include", referrerPolicy: "no-referrer" };
    await fetch(url, options).catch(() => {});
  }
  for (const tag of ["img", "script", "iframe"]) await settled(add(tag, { src: url }));
  const frame = add("iframe", { name: "answer" });
  add("form", { action: url, method: "post", target: "answer" }).submit();
  await settled(frame);
  const socket = new WebSocket(url.replace("http", "ws") + "socket");
  return new Promise((done) => (socket.onopen = socket.onerror = (event) => done(event.type)));
}"""


def requests_seen(page):
    return page.evaluate("fetch('/counts').then((answer) => answer.json())")["requests"]


def check_that_one_job_cannot_use_another(context, victim, other, dashboard, parent_domain):
    own, foreign = context.new_page(), context.new_page()
    for page, app in [(own, victim), (foreign, other)]:
        page.goto(f"{app.url}page")
        expect(page.get_by_role("heading")).to_have_text(LOADED)
    before = requests_seen(own)
    assert foreign.evaluate(REACH_FOR, victim.url) == "error"
    assert requests_seen(own) == before
    assert own.evaluate(REACH_FOR, victim.url) == "open"
    assert requests_seen(own) >= before + 6

    ours = context.cookies([dashboard, victim.url])
    for cookie in ours:
        foreign.evaluate(f"document.cookie = '{cookie['name']}=x; Domain={parent_domain}; Path=/; Secure'")
    assert context.cookies([dashboard, victim.url]) == ours
    foreign.evaluate(
        "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})",
        f"{dashboard}/sign-out/",
    )
    own.goto(victim.url)
    assert "sha256" in own.content() and "runyard_" not in own.content()


def test_a_link_turns_green_and_an_early_visit_loads_by_itself(page, server):
    app = App(server, command=f"until [ -e go ]; do sleep 0.1; done; {WEB_APP} PORT")
    page.goto(f"/jobs/{app.id}/")
    row, early = page.locator(f"#port-{app.port}"), page.context.new_page()
    expect(row).to_contain_text("no answer yet")
    early.goto(f"{app.url}page?a=b#c")
    expect(early.get_by_role("heading")).to_have_text("Not answering yet")
    wait_for(lambda: server.state(app.id) == "running")
    (server.results(app.id) / "go").touch()
    expect(row.locator(".state.succeeded")).to_have_text("answering")
    expect(row.get_by_role("link")).to_have_attribute("href", app.url)
    expect(early.get_by_role("heading")).to_have_text(LOADED)
    assert early.url == f"{app.url}page?a=b#c"

    server.wait(server.client.kill(app.id)["id"])
    expect(row).to_have_count(0)
    early.reload()
    expect(early.get_by_role("heading")).to_have_text("The job has ended")


def test_one_jobs_page_cannot_use_anothers_port(page, server):
    victim, other = App(server), App(server)
    check_that_one_job_cannot_use_another(page.context, victim.wait(), other.wait(), server.url, "localhost")


def test_an_app_with_a_service_worker_can_be_entered_again(page, server):
    app = App(server).wait()
    page.goto(f"{app.url}page")
    page.evaluate("navigator.serviceWorker.register('/worker.js').then(() => navigator.serviceWorker.ready)")
    page.context.clear_cookies(name=re.compile("runyard_port"))
    assert page.goto(f"{app.url}page").from_service_worker
    expect(page.get_by_role("heading")).to_have_text(LOADED)


def test_a_wildcard_domain_behind_nginx(browser, tmp_path):
    port = free_port()
    dashboard = f"https://runyard.example.com:{port}"
    env = {"RUNYARD_PUBLIC_URL": dashboard, "RUNYARD_PORTS_DOMAIN": "ports.example.com"}
    with (
        Server(tmp_path / "home", "--cpus", "2", env=env) as server,
        tls_proxy(tmp_path, port, server.port),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        victim, other, page = App(server), App(server), context.new_page()
        assert victim.url == f"https://{victim.port}-{victim.id}.ports.example.com:{port}/"
        page.goto(server.sign_in_link())
        page.goto(f"{dashboard}/jobs/{victim.id}/")
        expect(page.locator(".ports .answering")).to_have_attribute("href", victim.url)
        check_that_one_job_cannot_use_another(context, victim, other.wait(), dashboard, "example.com")
        assert {(one["name"][:7], one["secure"]) for one in context.cookies()} == {("__Host-", True)}
        assert visitor(token=server.token).get(victim.url).status_code == 200

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Kill").click()
        expect(page.locator("#job-state")).to_contain_text("killed")


def test_a_server_reached_by_address_says_how_to_open_a_port_and_that_works(sign_in, tmp_path):
    with Server(tmp_path / "home", "--host", "127.0.0.2") as server:
        app, page = App(server).wait(), sign_in(server)
        advice = f"runyard job port-forward {app.id}"
        for path in (f"/jobs/{app.id}/ports/{app.port}/", f"/jobs/{app.id}/"):
            page.goto(path)
            expect(page.get_by_text(advice)).to_be_visible()
        expect(page.locator(".ports a")).to_have_count(0)
        assert advice in server.cli("job", "info", app.id).stdout

        command, env = [BIN / "runyard", *advice.split()[1:]], server.env | {"RUNYARD_HOME": str(server.home)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as forward:
            try:
                page = page.context.new_page()
                page.goto(forward.stdout.readline().split()[-1] + "&next=/page")
                expect(page.get_by_role("heading")).to_have_text(LOADED)
                origin = page.url.removesuffix("page")
                assert page.evaluate(REACH_FOR, origin) == "open"
                assert visitor().post(origin).status_code == 401
            finally:
                forward.send_signal(signal.SIGINT)
        assert forward.returncode == 0


def test_jupyterlab_on_localhost_with_its_own_token_and_checks(page, server):
    flags = "--ip=127.0.0.1 --no-browser --allow-root --IdentityProvider.token=own"
    flags += " --LabApp.news_url='' --LabApp.extension_manager=readonly"  # or it calls home
    app = App(server, command=f"jupyter lab {flags} --port=PORT").wait()
    lab = page.context.new_page()
    lab.goto(f"{app.url}lab?token=own")
    lab.locator(".jp-LauncherCard[title='Start a new terminal session']").click()
    lab.locator(".xterm-screen").click()
    lab.keyboard.type("echo $((6 * 7)) > answer\n")
    answer = server.results(app.id) / "answer"
    wait_for(lambda: answer.exists() and answer.read_text() == "42\n")
    with server.client.open_port(app.id, app.port) as http:
        assert http.get("/api/contents/answer").status_code == 403
        assert http.get("/files/answer", headers={"Authorization": "token own"}).text == "42\n"


def test_tensorboard_shows_a_series(page, server):
    write = "import tensorboard.summary as s; w = s.Writer('a'); w.add_scalar('my_loss', 0.5, 1); w.close()"
    app = App(server, command=f'python -c "{write}" && tensorboard --logdir . --port PORT').wait()
    with server.client.open_port(app.id, app.port) as http:
        wait_for(lambda: "my_loss" in http.get("/data/plugin/scalars/tags").text)
    board = page.context.new_page()
    board.goto(app.url)
    expect(board.get_by_text(re.compile("my_loss")).first).to_be_visible()
