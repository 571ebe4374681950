import json
import os
import shlex
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from runyard.errors import SpecError
from runyard.spec import JobSpec
from runyard.spec.importing import Gpus, shell, translate
from tests.support.foreign_jobs import FLEXAI, MOSAIC, NGC, NGC_JSON, NGC_SPEC, PERIAN


def said(text):
    return "\n".join(translate(text).warnings)


def ngc(flags):
    return translate(f"ngc batch run -n a -i b {flags}")


def test_an_ngc_command_is_carried_over_whole():
    imported = translate(NGC)
    assert (imported.spec, imported.warnings) == (NGC_SPEC, [])
    assert (imported.instance, imported.gpus) == ("dgxa100.80g.8.norm", Gpus(8, "A100-80GB"))


DASHED = NGC.replace("--", "–").replace("–data ", "--data ")
SPELLINGS = {
    "long name": (NGC.replace("batch", "base-command job"), ""),
    "global flag first": (NGC.replace(" --ace west-2", "").replace("ngc", "ngc --ace west-2"), ""),
    "short flags": (NGC.replace("--instance", "-in").replace("--image", "-i").replace("--port ", "-p"), ""),
    "equals": (NGC.replace("--name ", "--name=").replace("--result ", "--result="), ""),
    "fence": (f"```sh\n{NGC}```\n", ""),
    "prompt": ("(base) me@box:~/lab$ " + NGC.replace("\\\n", "\\\n> "), ""),
    "crlf and trailing spaces": (NGC.replace("\\\n", "\\  \n").replace("\n", "\r\n"), ""),
    "cmd": (NGC.replace("\\\n", "^\n"), ""),
    "powershell": (NGC.replace("\\\n", "`\n"), ""),
    "lines joined": (NGC.replace("\\\n", "\\"), ""),
    "comments": ("#!/bin/sh\n# it's mine\n" + NGC.replace("\\\n", "\\ # it's so\n  # -p 1 \\\n"), ""),
    "no-break spaces": (NGC.replace(" ", "\xa0"), ""),
    "bom": (NGC.encode("utf-8-sig"), ""),
    "utf-16": (NGC.encode("utf-16"), ""),
    "array": ("CMD=(\n" + NGC.replace("\\\n", "\n") + ")\n", ""),
    "inline code": ("`" + NGC.replace("\\\n", "").strip() + "`", ""),
    "commented out": ("# " + NGC.replace("\\\n", "\\\n# "), '"#"'),
    "lost backslashes": (NGC.replace("\\\n", "\n"), "no \\ before it"),
    "curly quotes": (NGC.replace(' "', " “").replace('"', "”"), "Curly quotes"),
    "long dashes": (DASHED, "Long dashes"),
    "long dash first": (DASHED.replace(" –ace west-2", "").replace("ngc", "ngc —ace west-2"), '"—ace"'),
    "long dashes, lost backslashes": (DASHED.replace("\\\n", "\n"), "Long dashes"),
    "pipe": (NGC.strip() + " 2>&1 >log | tee 'a b'", '"2>&1", ">log" and "| tee \'a b\'"'),
    "substitution": (f"ID=$({NGC.strip()})", '"ID=$("'),
    "string": (f"os.system('{NGC.strip()}')", "os.system"),
    "script": (f"echo don't\nfor n in 1 2; do\n{NGC}done\n", "starts on line 3"),
    "prose": (f"Here's how an ngc batch run command looks:\n\n{NGC}\nThat's all.", "starts on line 3"),
    "several": (f"# ngc batch run -n old\n{NGC}{PERIAN}", "Line 7 has another job"),
}


@pytest.mark.parametrize(("text", "warning"), SPELLINGS.values(), ids=SPELLINGS)
def test_however_it_was_kept_it_gives_the_same_spec(text, warning):
    assert translate(text).spec == NGC_SPEC
    assert warning in said(text) if warning else not said(text)


@pytest.mark.parametrize(
    ("typed", "command", "blank"),
    [
        ("'a\n  # b \\\n  $C'", "a\n  # b \\\n  $C", None),
        ('"a \\\n b \\"c\\" \\$D"', 'a  b "c" $D', None),
        ("$'a\\nb'", "a\nb", None),
        ("“echo ‘a b’”", "echo 'a b'", None),
        ('"echo “a”"', "echo “a”", None),
        ('"a $B"', "a $B", "$B"),
        ('"a ${B:-c d}"', "a ${B:-c d}", "${B:-c d}"),
        ('"a $(cat "b c" | wc)"', 'a $(cat "b c" | wc)', '$(cat "b c" | wc)'),
        ("`cat b`", "`cat b`", "`cat b`"),
        ("<your command>", "<your command>", "<your command>"),
    ],
)
def test_quotes_are_read_as_a_shell_would_but_nothing_is_expanded(typed, command, blank):
    imported = ngc(f"-c {typed} -p 1")
    assert (imported.spec["command"], imported.spec["ports"]) == (command, [1])
    expected = [f'Nothing is expanded, so fill in "{blank}".'] if blank else []
    assert [text for text in imported.warnings if "expanded" in text] == expected


@settings(max_examples=100)
@given(st.lists(st.text("a '\"\\\n$`#;|<>()é", min_size=1), max_size=5))
def test_whatever_shlex_quotes_is_read_back(words):
    assert shell.read_command(shlex.join(words), 0).words == words


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--order 3", "--order 3"),
        ("--new-flag", "--new-flag"),
        ("-f job.json", "job.json"),
        ("-p 99999", "99999"),
        ("-p 53/UDP", "53/UDP"),
        ("--priority urgent", "urgent"),
        ("--datasetid 1:/etc", "belongs to the system"),
        ("--datasetid 1:no-mount", "no-mount"),
        ("--env-var a-b:1", "a-b"),
        ("--secret keys", "--secret keys"),
        ("--array-type MPI", "MPI"),
        ("--result", "no value"),
        ("stray words", "stray words"),
    ],
)
def test_what_cannot_be_carried_over_is_named_and_the_rest_stays(flags, named):
    imported = ngc(f"{flags} --label kept")
    assert imported.spec == {"name": "a", "image": "b", "labels": ["kept"]}
    assert len(imported.warnings) == 1 and named in imported.warnings[0]


def test_a_long_dash_in_quotes_is_the_users_text():
    imported = translate("ngc batch run –n 'A –b test' –in ngcv1 —commandline \"echo —so –x\"")
    assert imported.spec == {"name": "A –b test", "command": "echo —so –x"}
    assert imported.instance == "ngcv1"
    assert imported.warnings == [
        'Long dashes were read as those of flags, in "–n", "–in" and "—commandline".',
        "The command has a long dash inside it. If that begins a flag, retype it as - or --.",
    ]


@pytest.mark.parametrize(
    ("flags", "kept", "reason"),
    [
        ("--datasetid 1:/a -w w:/a/b", {"datasets": [{"name": "1", "mount": "/a"}]}, "the mount at /a."),
        ("--result /a -w w:/a/b", {"results": "/a"}, "the mount at /a."),
        ("--env-var A:1 --secret s:A", {"env": {"A": "1"}}, "set in env too"),
        ("-p 8 -p +8", {"ports": [8]}, "each port once"),
    ],
)
def test_of_two_values_that_clash_the_first_stays(flags, kept, reason):
    imported = ngc(flags)
    assert imported.spec == {"name": "a", "image": "b"} | kept
    assert len(imported.warnings) == 1 and reason in imported.warnings[0]


def test_the_work_grows_only_with_the_number_of_variables_and_mounts(monkeypatch):
    checked, from_dict = [], JobSpec.from_dict
    monkeypatch.setattr(JobSpec, "from_dict", lambda data: checked.append(len(str(data))) or from_dict(data))
    flags = " ".join(f"--env-var V{n}:1 --datasetid {n}:/d{n} -w w{n}" for n in range(300))
    imported = ngc(flags)
    assert [len(imported.spec[key]) for key in ("env", "datasets", "workspaces")] == [300, 100, 100]
    assert imported.warnings == [
        f"Only the first 100 of the 300 {key} were read." for key in ("datasets", "workspaces")
    ]
    assert sum(checked) < 10 * len(flags)


def test_a_blank_stays_in_its_place():
    imported = translate("ngc batch run -i $IMAGE --replicas $N --datasetid ${ID:-1}:/data -c a")
    assert imported.spec["image"] == "$IMAGE" and imported.spec["replicas"] == "$N"
    assert imported.spec["datasets"] == [{"name": "${ID:-1}", "mount": "/data"}]
    assert sum("cannot launch until" in warning for warning in imported.warnings) == 3


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("--replicas 2 --array-type PYTORCH -c 'bcprun a'", {"replicas": 2, "run_on": "first"}),
        ("--use-image-entrypoint -c 'a \"b c\"'", {"args": ["a", "b c"]}),
        ("--entrypoint python -c a.py", {"command": "python a.py"}),
        ("--shell", {"command": "sleep infinity"}),
        ("-p lab:8888/https", {"ports": [8888]}),
        ("--secret s:KEY:ALIAS", {"secrets": {"ALIAS": "s"}}),
        ("--secret s:A --secret s:B", {"secrets": {"A": "s.A", "B": "s.B"}}),
        ("-in dgx1v.16g.2.norm", {"accelerator": {"type": "V100-16GB", "count": 2}}),
        ("--total-runtime 0s", {"max_runtime": None}),
    ],
)
def test_ngc_flags(flags, keys):
    assert {key: ngc(flags).spec.get(key) for key in keys} == keys


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (NGC_JSON, ""),
        (NGC_JSON | {"jobOrder": 50}, "jobOrder: 50"),
        ({"id": 7, "jobStatus": {"status": "FAILED"}, "jobDefinition": NGC_JSON}, "id and jobStatus"),
        ({"job": {"id": 7, "jobDefinition": NGC_JSON}}, "earlier run"),
        ([NGC_JSON, NGC_JSON], "first of the 2"),
    ],
)
def test_ngc_json_says_the_same_as_the_flags(data, warning):
    text = json.dumps(data, indent=2)
    for kept in (text, f"```json\n{text}\n```", text.encode("utf-16")):
        assert translate(kept).spec == NGC_SPEC | {"max_runtime": 93600}
        assert warning in said(kept) if warning else not said(kept)
    assert translate(f"$ ngc batch get-json 7\n{text}").spec["name"] == "bert one"


def test_flexai_keeps_its_paths_and_placeholders():
    assert translate(FLEXAI).spec == {
        "name": "tracked",
        "code": {"repository": "https://git.example.com/team/lab", "requirements": "lm/needs.txt"},
        "datasets": [{"name": "tokens"}],
        "outputs": ["/output-checkpoint"],
        "script": "lm/fit.py",
        "args": ["--data", "/input/tokens", "--output_dir", "/output-checkpoint", "--run_name", "<RUN>"],
        "env": {"WANDB_PROJECT": "<PROJECT>", "FLEXAI_OUTPUT_CHECKPOINT_DIR": "/output-checkpoint"},
        "secrets": {"WANDB_API_KEY": "<KEY_NAME>"},
    }
    assert '"<KEY_NAME>", "<PROJECT>" and "<RUN>"' in said(FLEXAI)


def test_flexai_on_several_nodes_from_a_checkpoint():
    flags = "-u https://me:pw@git.example.com/a -b v2 -D d=here --checkpoint base --nodes 2 --accels 8"
    imported = translate(f"flexai training run a {flags} -- fit.py")
    assert imported.spec["code"] == {"repository": "https://git.example.com/a", "revision": "v2"}
    assert imported.spec["datasets"] == [{"name": "d", "mount": "/input/here"}]
    assert imported.spec["inputs"] == [{"model": "base", "mount": "/input-checkpoint"}]
    assert (imported.spec["replicas"], imported.spec["processes"], imported.gpus) == (2, 8, Gpus(8))
    assert "pw" not in str(imported) and "credentials" in imported.warnings[0]
    assert translate("flexai training run a -- tool fit 'a b'").spec["command"] == "tool fit 'a b'"


def test_perian():
    image, accelerator = "registry.example.com/team/small-lm:2", {"type": "A100", "count": 1}
    assert translate(PERIAN).spec == {"name": "small-lm", "accelerator": accelerator, "image": image}
    assert not said(PERIAN)
    more = translate(PERIAN.strip() + " --accelerators 2 --command 'a b' --timeout 1h30m --cores 4")
    assert (more.spec["command"], more.spec["max_runtime"], more.gpus.count) == ("a b", "1h30m", 2)
    assert "--cores 4" in more.warnings[0]


def test_mosaic_run():
    spec = translate(MOSAIC).spec
    del spec["command"]
    assert spec == {
        "name": "mpt",
        "cluster": "r1z1",
        "accelerator": {"type": "A100-80GB", "count": 8},
        "image": "registry.example.com/team/foundry:2",
        "code": {"repository": "https://git.example.com/team/foundry", "revision": "v1.10"},
        "env": {"WANDB_PROJECT": "demo", "PYTHON": "3.10", "EMPTY": ""},
        "max_runtime": 5400,
        "replicas": 2,
        "priority": "low",
        "preempt": "resumable",
        "retries": 2,
    }
    assert "Left out" not in said(MOSAIC)
    assert "compute.node_names" in said(MOSAIC.replace("  gpus:", "  node_names: [a]\n  gpus:"))
    older = "run_name: “a”\ngpu_num: 0\ncommand: b\nenv_variables: [{key: A, value: 1}]"
    assert [translate(older).spec[key] for key in ("name", "env")] == ["a", {"A": "1"}]


def test_a_mosaic_command_finds_its_clone_parameters_and_variables(tmp_path):
    for folder in ("home", "code/scripts"):
        (tmp_path / folder).mkdir(parents=True)
    stand_ins = 'pip() { echo "$(pwd -P) $*"; }; composer() { echo "$RUN_NAME $WORLD_SIZE"; cat "$2"; }\n'
    env = {"HOME": tmp_path / "home", "RUNYARD_CODE": tmp_path / "code", "PATH": os.environ["PATH"]}
    env |= {"RUNYARD_JOB_NAME": "mpt", "NUM_NODES": "2", "NGC_GPUS_PER_NODE": "8"}
    command = ["bash", "-c", stand_ins + translate(MOSAIC).spec["command"]]
    installed, started, parameters = subprocess.check_output(command, env=env, text=True).split("\n", 2)
    assert (installed, started) == (f"{tmp_path}/code install -e .[gpu]", "mpt 16")
    assert yaml.safe_load(parameters) == yaml.safe_load(MOSAIC)["parameters"]


@pytest.mark.parametrize("layout", ["---\n{}", "{}---\n", "---\n{}...\n---\n# the end\n"])
def test_empty_yaml_documents_change_nothing(layout):
    assert translate(layout.format(MOSAIC)) == translate(MOSAIC)


def test_mosaic_parameters_in_json_with_tabs_stay_numbers():
    text = '{\n\t"command": "a",\n\t"parameters": {"rates": [0.5], "name": "0.5"}\n}\t'
    written = translate(text).spec["command"].split("END")[1].partition("\n")[2]
    assert yaml.safe_load(written) == {"rates": [0.5], "name": "0.5"}


def test_a_spec_of_our_own_passes_through():
    spec = {"name": "a", "command": "ngc batch run -n b"}
    assert translate(yaml.safe_dump(spec)).spec == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "perian job create"),
        ("docker run -it a", "perian job create"),
        ("ngc batch list --all", "perian job create"),
        ('{"dockerImageName": "a" "name": "b"}', "line 1"),
        ("model: a\ntrain_data: b\nsave_folder: c", "Pretrain page"),
        ("from mcli import create_pretraining_run", "from runyard import create_pretraining_run"),
        ("name: a\ncommand: b\nports: [0]", "ports.0"),
        pytest.param(f"{MOSAIC}---\n{MOSAIC}", "Give one at a time", id="two documents"),
        ("\nngc batch run -c 'a", "' on line 2 is never closed"),
        (b"\x89PNG\xff", "UTF-8"),
        pytest.param(NGC + " " * 50_000, "At most 50,000", id="long"),
    ],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(SpecError) as refusal:
        translate(text)
    assert list(refusal.value.errors) == ["text"] and message in str(refusal.value)


def translates_or_refuses(text):
    try:
        imported = translate(text)
    except SpecError:
        return
    "".join(imported.warnings).encode()
    if not any("cannot launch" in each or "nothing to run" in each for each in imported.warnings):
        JobSpec.from_dict(imported.spec)


SCRAPS = st.sampled_from([*"\"'“”‘’\\\n$`#;|&<>(){}[]:=,-–0 \t", "--", "$(", "${", "```", "$A", "<A>"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | SCRAPS | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from([NGC, FLEXAI, PERIAN, MOSAIC, json.dumps(NGC_JSON), ""]), st.data())
def test_no_text_raises_anything_else(text, data):
    for _ in range(data.draw(st.integers(1, 4))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 8))
        text = text[:at] + data.draw(SCRAPS | st.text(max_size=4)) + text[at + cut :]
    translates_or_refuses(text)


@settings(max_examples=200)
@given(st.sampled_from([json.dumps(NGC_JSON), MOSAIC]), st.data())
def test_no_value_of_a_key_raises_anything_else(text, data):
    document = holder = yaml.safe_load(text)
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = data.draw(VALUES)
    translates_or_refuses(json.dumps(document))


@pytest.mark.parametrize(
    "text",
    [
        "perian job create --image a --registry-password hunter2",
        "name: a\ncommand: b\nintegrations:\n"
        + "- {integration_type: git_repo, git_repo: 'https://me:hunter2@git.example.com/a'}\n" * 2,
    ],
)
def test_no_credential_is_kept_or_repeated(text):
    imported = translate(text)
    assert "hunter2" not in f"{imported.spec} {imported.warnings}"


def test_comments_in_backticks_and_straight_quotes_inside_curly_ones():
    imported = translate('ngc batch run -n a `# why` -c “python t.py --name "a b" --lr 1”')
    assert imported.spec["command"] == 'python t.py --name "a b" --lr 1'
    assert imported.warnings == ["Curly quotes were read as straight ones."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("flexai training run a -- -m pkg.train", "starts with a flag"),
        ("ngc batch run -n a -c 'mpirun a'", "mpirun cannot"),
        ("ngc batch run -n a -c 'echo “a b”'", "curly quotes inside"),
    ],
)
def test_a_command_that_will_not_work_as_it_is(text, words):
    assert words in " ".join(translate(text).warnings)
