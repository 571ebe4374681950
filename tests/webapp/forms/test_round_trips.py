"""Whatever is typed reaches the spec, and comes back the same from the command, the YAML and a clone."""

import json
import subprocess
from unittest import mock

import pytest
from django.utils.datastructures import MultiValueDict
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from runyard import JobSpec
from runyard.cli import job_run
from runyard.cli.main import app
from runyard.spec import documents, flags, template_files
from webapp.forms.job import JobForm

TRICKY = [
    "3.10",
    "no",
    "1e-4",
    "null",
    "true",
    "007",
    "-x",
    "--",
    "'",
    '"a"',
    "$HOME",
    "a=b",
    "a: b",
    "~",
    "*",
]
# A text area cannot hold a carriage return.
TEXT = st.sampled_from([*TRICKY, "a\\\nb", " a\n\tb\n", "#x", "`ls`"]) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), max_size=12
)
LINE = TEXT.map(str.strip).filter(lambda text: text and text.isprintable())
NAME = st.sampled_from(["3.10", "no", "12", "ro"]) | st.from_regex(
    r"[a-z0-9][a-zA-Z0-9._-]{0,6}", fullmatch=True
)
FOLDER = st.sampled_from(["", ":ro", ":RW", ":2", " é'$x"])
PATH = st.sampled_from(["a@5", "a:", "a:b/c", "latest", "12", "é '$x"]) | LINE.filter(
    lambda text: "/" not in text and text.strip(".")
)
JOB = st.integers(1, 2**53) | st.just(2**53)
SOURCE = st.one_of(
    st.fixed_dictionaries({"job": JOB}),
    st.fixed_dictionaries({"job": JOB, "checkpoint": st.integers(0, 10**17) | st.just("latest")}),
    st.fixed_dictionaries({"job": JOB, "path": PATH}),
    st.fixed_dictionaries({"model": NAME | NAME.map("{}:2".format)}),
)
IMAGE = st.sampled_from(["no", "3.10", "a:1", "localhost:5000/a/b:3.10", f"a@sha256:{'0' * 64}"])
PARAMS = {
    "model": LINE,
    "eval_data": LINE,
    "max_steps": st.integers(0, 10**9),
    "learning_rate": st.floats(1e-12, 10),
    "precision": st.sampled_from(["auto", "bf16"]),
    "from_scratch": st.booleans(),
}


@st.composite
def specs(draw):
    def some(**choices):
        return draw(st.fixed_dictionaries({}, optional=choices))

    def mounts(prefix, names, **more):
        return [
            {"name": draw(names), "mount": f"/{prefix}{index}{draw(FOLDER)}", **some(**more)}
            for index in range(draw(st.integers(0, 2)))
        ]

    processes = some(processes=st.integers(1, 8))
    spec = {"name": draw(LINE)} | draw(
        st.sampled_from(
            [
                {"command": draw(TEXT.filter(str.strip))},
                {"script": "./" + draw(LINE), "args": draw(st.lists(TEXT, max_size=3)), **processes},
                {"image": draw(IMAGE), "args": draw(st.lists(TEXT, max_size=3))},
                {"recipe": "causal-lm", "params": some(**PARAMS), **processes},
            ]
        )
    )
    spec["datasets"] = mounts("d", NAME | NAME.map("{}:2".format))
    spec["datasets"] += [{"name": f"{name}.unmounted"} for name in draw(st.lists(NAME, max_size=1))]
    spec["workspaces"] = mounts("w", NAME | NAME.map("two/{}".format), mode=st.just("ro"))
    spec["inputs"] = [
        source | ({"mount": f"/i{index}{draw(FOLDER)}"} if index or draw(st.booleans()) else {})
        for index, source in enumerate(draw(st.lists(SOURCE, max_size=3)))
    ]
    spec |= some(
        team=NAME,
        cluster=NAME,
        instance=NAME,
        code=st.sampled_from(
            [
                {"repository": "git@git.example.com:team/repo.git", "revision": "3.10"},
                {"repository": "/srv/a 'b", "revision": "0012345", "requirements": "a b/r.txt"},
                {"upload": "1" * 64, "requirements": "r.txt"},
                {"requirements": "/w0/r.txt"},
            ]
        ),
        results=FOLDER.map("/out{}".format),
        workdir=FOLDER.map("/work{}".format),
        ports=st.lists(st.integers(1, 65535), unique=True, max_size=3),
        access=st.just("team"),
        metrics=st.sampled_from(
            [
                {"folders": ["/a b", "-runs"], "patterns": [r"-'(?P<x>\d+), $"]},
                {"ignore": ["printed", "trainer"]},
            ]
        ),
        env=st.dictionaries(st.sampled_from(["A", "no", "_1", "Y"]), TEXT),
        secrets=st.dictionaries(st.sampled_from(["KEY", "on", "N"]), NAME),
        export_results=PATH.map("s3://runs/{}".format),
        max_runtime=st.integers(1, 10**6) | st.just("1d2h30m"),
        labels=st.lists(LINE.filter(lambda label: "," not in label), max_size=3),
    )
    spec |= some(image=IMAGE)
    if "instance" not in spec and draw(st.booleans()):
        spec["accelerator"] = {"type": draw(NAME | st.just("NVIDIA A100")), **some(count=st.integers(1, 8))}
    return {key: value for key, value in spec.items() if value not in ([], {})}


def as_a_browser_posts_it(spec):
    typed = JobForm.from_spec(spec).typed
    return JobForm(
        MultiValueDict(
            {name: [text.replace("\n", "\r\n") for text in texts] for name, texts in typed.lists()}
        )
    )


def through_a_shell_and_the_cli(command):
    words = subprocess.check_output(["sh", "-c", "runyard() { printf '%s\\0' \"$@\"; }\n" + command])
    job, run, *arguments = words.decode().split("\0")[:-1]
    with mock.patch.object(
        job_run, "_default_team", return_value=None
    ):  # whoever runs the tests may have one
        result = CliRunner().invoke(
            app, [job, run, "--dry-run", "--json", *arguments], catch_exceptions=False
        )
    return json.loads(result.stdout)


def typed_exactly(spec):
    """As JSON, so that 1, 1.0 and true differ."""
    return json.dumps(spec, sort_keys=True)


@pytest.mark.full
@settings(max_examples=200)
@given(specs())
def test_form_command_and_yaml_lose_nothing(wanted):
    spec = as_a_browser_posts_it(wanted).spec().to_dict()
    assert typed_exactly(spec) == typed_exactly(wanted)
    assert typed_exactly(through_a_shell_and_the_cli(flags.to_command(spec))) == typed_exactly(wanted)
    assert typed_exactly(JobSpec.from_yaml(documents.dump(spec)).to_dict()) == typed_exactly(wanted)
    name, imported = template_files.read(template_files.write(wanted["name"] + " 2", spec).encode())
    assert name == wanted["name"] + " 2"
    assert typed_exactly(imported.to_dict()) == typed_exactly(
        {key: spec[key] for key in spec if key != "team"}
    )


def test_pasted_arguments_may_have_continued_lines():
    typed = {"name": ["a"], "run": ["script"], "script": ["a.py"], "args": ['--a "b c" \\\r\n  --d']}
    assert JobForm(MultiValueDict(typed)).spec().args == ["--a", "b c", "--d"]
