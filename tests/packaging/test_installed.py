"""What a user gets from a wheel, and from `pip install git+URL`."""

import re
import subprocess
import sys
import zipfile
from statistics import mean

import httpx
import pytest

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

STARTER = 1
PRIVATE_TEXT = "for the operator alone"


@pytest.fixture(scope="module")
def server(installation):
    with installation.server(installation.operator_home / ".runyard", "--demo") as server:
        server.wait(STARTER)
        yield server


@pytest.fixture
def browser(server):
    with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        yield browser


def static_links(page):
    return set(re.findall(r'"(/static/[^"#?]+)', page.text))


def unserved(browser, paths):
    return [path for path in paths if browser.get(path, follow_redirects=False).status_code != 200]


def run_script(server, folder, workspace, files, args=()):
    """Run the `main.py` among `files` from a workspace, and return its log."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    server.client.create_workspace(workspace)
    server.client.upload_to_workspace(workspace, folder)
    job = server.run(
        script="/code/main.py", args=list(args), workspaces=[{"name": workspace, "mount": "/code"}]
    )
    log = server.text(job["id"])
    assert job["state"] == "succeeded", log
    return log


def try_reading(server, folder, path):
    script = (
        "import sys\n"
        "try:\n"
        "    print(open(sys.argv[1]).read())\n"
        "except OSError as error:\n"
        "    print(type(error).__name__)\n"
    )
    return run_script(server, folder, "reader", {"main.py": script}, [str(path)])


def test_the_starter_run_succeeds_with_falling_loss(server):
    assert server.state(STARTER) == "succeeded", server.text(STARTER)
    losses = server.client.metric(STARTER, "train/loss")["values"]
    assert mean(losses[-5:]) < 0.75 * mean(losses[:5])


def test_git_gives_the_same_files_and_requirements_as_the_wheel(installation, pytestconfig, tmp_path):
    def contents(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {entry.filename: entry.CRC for entry in archive.infolist()}

    source = (
        f"git+{pytestconfig.rootpath.as_uri()}"  # the last commit, so this fails while changes are pending
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    assert contents(tmp_path / installation.wheel.name) == contents(installation.wheel)


def test_the_installed_cli_finds_the_server_in_the_operators_home(installation, server):
    command = [installation.venv / "bin/runyard", "job", "list", "--json"]
    listing = subprocess.run(command, env=server.env, capture_output=True, text=True)
    assert "starter-gpt2" in listing.stdout, listing.stderr


def test_a_visitor_gets_the_sign_in_page_and_its_styles(browser):
    page = browser.get(f"/jobs/{STARTER}/").raise_for_status()
    assert "Sign in to Runyard" in page.text
    assert "/static/css/theme.css" in static_links(page)
    assert unserved(browser, static_links(page)) == []


def test_the_signed_in_job_page_comes_with_plotly_and_htmx(server, browser):
    browser.get(server.sign_in_link())
    page = browser.get(f"/jobs/{STARTER}/").raise_for_status()
    assert "starter-gpt2" in page.text
    links = static_links(page)
    assert unserved(browser, links) == []
    for library in ("plotly", "htmx"):
        [link] = [link for link in links if link.rpartition("/")[2].startswith(library)]
        assert library in browser.get(link).text


def test_every_static_file_is_served(browser, pytestconfig):
    # Scripts import one another, so the links of a page do not reach them all.
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "static"]
    files = subprocess.check_output(listing, cwd=pytestconfig.rootpath, text=True).split()
    assert files
    assert unserved(browser, [f"/{file}" for file in files]) == []


@pytest.mark.parametrize(
    ("workspace", "own_file"), [("module", "training.py"), ("package", "training/__init__.py")]
)
def test_a_script_imports_its_own_training_in_the_new_environment(
    installation, server, tmp_path, workspace, own_file
):
    script = "import runyard.track, tqdm, training\nprint(training.OWNER)\nprint(tqdm.__file__)\n"
    log = run_script(server, tmp_path, workspace, {"main.py": script, own_file: "OWNER = 'the user'\n"})
    owner, library = log.splitlines()
    assert owner == "the user" and library.startswith(f"{installation.venv}/lib/")


def test_a_job_cannot_read_the_operators_home(installation, server, tmp_path):
    if re.search(r"Sandbox: +none", server.output()):
        pytest.skip("this machine allows no sandbox")
    private = installation.operator_home / "notes.txt"
    private.write_text(PRIVATE_TEXT)

    # Without a sandbox the same job reads it, so the check below can fail.
    with installation.server(tmp_path / "home", RUNYARD_ISOLATION="none") as unprotected:
        assert PRIVATE_TEXT in try_reading(unprotected, tmp_path / "code", private)

    log = try_reading(server, tmp_path / "code", private)
    assert PRIVATE_TEXT not in log
    assert "FileNotFoundError" in log
