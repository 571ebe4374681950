import subprocess

from playwright.sync_api import expect

from tests.support.server import BIN


def fill_command_job(page, name, command):
    page.goto("/jobs/new/")
    page.get_by_label("Command", exact=True).check()
    page.get_by_label("Run command").fill(command)
    page.get_by_label("Job name").fill(name)


def test_the_copied_command_launches_what_the_form_shows(page, server):
    fill_command_job(page, "it's copied", 'echo "$A"\necho "$B"')
    for index, (name, value) in enumerate([("A", "no"), ("B", "3.10 & more")]):
        page.get_by_label("Variable name").nth(index).fill(name)
        page.get_by_label("Variable value").nth(index).fill(value)
        page.get_by_role("button", name="Add another variable").click()
    expect(page.locator("#preview-yaml")).to_contain_text('B: "3.10 & more"')
    page.get_by_label("Copy the command").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    env = {"PATH": str(BIN), "RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token}
    printed = subprocess.check_output(["/bin/sh", "-c", copied + " --follow"], env=env, text=True)
    assert printed.splitlines()[1:3] == ["no", "3.10 & more"]


def test_an_error_in_a_closed_tab_is_shown_and_the_rest_is_kept(page, server):
    server.client.create_workspace("form-code")
    fill_command_job(page, "kept", "\necho kept")
    page.get_by_label("cpu.2").check()
    page.get_by_role("tab", name="Workspaces").click()
    page.get_by_label("Workspace", exact=True).select_option("form-code")
    page.get_by_label("Workspace mount point").fill("code")
    page.get_by_role("tab", name="Datasets").click()
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#workspaces .error")).to_be_in_viewport()
    expect(page.locator("#workspaces .error")).to_contain_text("as in /code")
    expect(page.get_by_label("Run command")).to_have_value("\necho kept")
    expect(page.get_by_label("cpu.2")).to_be_checked()
    page.get_by_label("Workspace mount point").fill("/code")
    expect(page.locator("form .error")).to_have_count(0)
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("succeeded")


def test_a_template_fills_the_form_and_can_be_edited_and_deleted(page, server):
    fill_command_job(page, "from-template", "echo $X")
    page.get_by_label("Template name").fill("my <template>")
    page.get_by_label("Template name").press("Enter")
    expect(page.get_by_text('Saved the template "my <template>".')).to_be_visible()

    page.goto("/jobs/new/")
    page.get_by_role("tab", name="Templates").click()
    page.get_by_role("link", name="my <template>").click()
    expect(page.get_by_label("Run command")).to_have_value("echo $X")

    page.goto("/templates/")
    row = page.get_by_role("row", name="my <template>")
    row.get_by_role("link", name="Edit").click()
    page.get_by_label("Run command").fill("echo edited $X")
    page.get_by_role("button", name="Save template").click()
    expect(row).to_contain_text("echo edited")
    assert (
        "edited 1\n"
        in server.cli("job", "run", "--template", "my <template>", "--env", "X=1", "--follow").stdout
    )
    row.get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)


def test_what_is_free_follows_other_jobs(page, server):
    page.goto("/jobs/new/")
    row = page.get_by_role("row", name="cpu.1")
    expect(row).to_contain_text("4 of 4")
    server.submit("sleep 600", instance="cpu.2")
    expect(row).to_contain_text("2 of 4")


def test_versions_inputs_and_secrets_reach_the_job_and_its_clone(page, server, tmp_path):
    for text in ("first", "second"):
        (tmp_path / "a.txt").write_text(text)
        server.client.push_dataset("form-words", tmp_path / "a.txt")
    earlier = server.run("echo earlier > b.txt")["id"]
    server.client.create_secret("form-key", "twelve-chars")
    fill_command_job(
        page, "all", 'cat "$RUNYARD_DATASET_FORM_WORDS/a.txt" "$RUNYARD_INPUT/b.txt"; echo ${#KEY}'
    )
    page.get_by_label("Dataset", exact=True).select_option("form-words")
    page.get_by_label("Version").select_option("Version 1")
    page.get_by_role("tab", name="Inputs").click()
    page.get_by_label("Job or model").fill(str(earlier))
    expect(page.get_by_label("Input mount point")).to_have_attribute("placeholder", f"/input/job-{earlier}")
    page.get_by_label("Variable for the secret").fill("KEY")
    page.get_by_label("Secret", exact=True).select_option("form-key")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("succeeded")
    job = next(server.client.jobs())
    assert server.text(job["id"]) == "firstearlier\n12\n"

    page.goto(f"/jobs/new/?clone={job['id']}")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("succeeded")
    clone = next(server.client.jobs())
    assert (clone["id"], clone["spec"]) == (job["id"] + 1, job["spec"])


def test_an_exported_template_is_imported_under_another_name(page, server, tmp_path):
    spec = {"name": "a", "command": "ls", "datasets": [{"name": "not-yet:3"}], "cluster": "far"}
    server.client.save_template("portable", spec)
    page.goto("/templates/")
    with page.expect_download() as download:
        page.get_by_role("row", name="portable").get_by_role("link", name="Export").click()
    page.get_by_role("button", name="Import").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("YAML file").set_input_files(download.value.path())
    dialog.get_by_role("button", name="Import").click()
    expect(dialog).to_contain_text('already has a template "portable"')
    dialog.get_by_label("Name", exact=True).fill("<i>copy")
    dialog.get_by_label("Template is for").select_option("Only me")
    dialog.get_by_role("button", name="Import").click()
    expect(page.locator(".notice.success")).to_contain_text('has no dataset "not-yet"')

    page.get_by_role("row", name="<i>copy").get_by_role("link", name="Edit").click()
    page.get_by_role("button", name="Save template").click()
    expect(page.get_by_role("row", name="<i>copy")).to_contain_text("personal")
    assert server.client.template("<i>copy")["spec"] == spec


def test_the_default_recipe_gives_way_to_an_image_or_a_repository_but_a_choice_stays(page):
    page.goto("/jobs/new/")
    chosen = page.locator("[name=run]:checked")
    page.get_by_label("Container image").select_option("*")
    expect(chosen).to_have_value("image")
    page.get_by_label("Git repository").fill("https://git.example.com/a")
    expect(chosen).to_have_value("script")
    page.get_by_role("radio", name="Recipe").check()
    page.get_by_label("Git repository").fill("https://git.example.com/b")
    expect(chosen).to_have_value("recipe")
