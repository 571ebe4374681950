import json

from runyard import JobSpec
from tests.support.foreign_jobs import PERIAN


def test_a_script_becomes_a_spec_that_runs(server, tmp_path):
    script = tmp_path / "launch.sh"
    text = "ngc batch run -n moved --result /out --order '\x1b[2J' \\\r\n -c 'echo $NGC_ARRAY_SIZE > /out/n'"
    script.write_bytes(text.replace("/out/n", "$RUNYARD_RESULTS/n").encode("utf-16"))
    done = server.cli("job", "import", script)
    assert done.stderr.startswith('Warning: Left out "--order \\x1b[2J".')
    job = server.wait(server.client.submit(JobSpec.from_yaml(done.stdout))["id"])
    assert (server.results(job["id"]) / "n").read_text() == "1\n"


def test_standard_input_json_and_a_refusal(server):
    done = server.cli("job", "import", "--json", stdin=PERIAN)
    assert json.loads(done.stdout) == server.client.import_spec(PERIAN) and not done.stderr
    refused = server.cli("job", "import", "-", stdin="ls")
    assert (refused.returncode, refused.stdout) == (1, "") and "ngc batch run" in refused.stderr
