import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from runyard import JobSpec, SpecError
from runyard.spec import documents

AMBIGUOUS = """\
name: 3.10
recipe: causal-lm
params: {lr: 1e-4, tag: 3.10, steps: 20, id: 007, fresh: true}
env: {X: no, Y: 1e-4, Z: true, ON: 0x10, WHEN: 2024-01-02, RATIO: 1:30}
labels: [3.10, null-ish, 010]
"""


def test_unquoted_values_mean_what_their_author_meant():
    spec = JobSpec.from_yaml(AMBIGUOUS)
    assert spec.name == "3.10"
    assert spec.params == {"lr": 0.0001, "tag": "3.10", "steps": 20, "id": "007", "fresh": True}
    assert [type(value) for value in spec.params.values()] == [float, str, int, str, bool]
    assert spec.env == {
        "X": "no",
        "Y": "1e-4",
        "Z": "true",
        "ON": "0x10",
        "WHEN": "2024-01-02",
        "RATIO": "1:30",
    }
    assert spec.labels == ["3.10", "null-ish", "010"]


def test_export_changes_no_value_for_this_reader_or_a_yaml_1_1_one():
    spec = JobSpec.from_yaml(AMBIGUOUS.replace("1e-4, tag", "1e-5, tag"))
    assert JobSpec.from_yaml(spec.to_yaml()).to_dict() == spec.to_dict()
    assert yaml.safe_load(spec.to_yaml()) == spec.to_dict()


def test_json_numbers_keep_their_spelling_in_text_fields():
    spec = JobSpec.from_yaml('{"name": "a", "script": "s.py", "args": [3.10, 5, true], "processes": 2.0}')
    assert (spec.args, spec.processes) == (["3.10", "5", "true"], 2)


def test_a_json_number_stays_a_number():
    assert JobSpec.from_yaml('{"name": "a", "recipe": "r", "params": {"x": 1E-4}}').params == {"x": 0.0001}


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_any_text_survives_export(text):
    assert documents.load(documents.dump({"key": text, "list": [text]})) == {"key": text, "list": [text]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = "# a comment\n---\nname: café\ncommand: |\n  echo one\n  echo two\n\n"
    (tmp_path / "job.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    assert JobSpec.from_file(tmp_path / "job.yaml").to_dict() == {
        "name": "café",
        "command": "echo one\necho two\n",
    }


@pytest.mark.parametrize("layout", ["---\n{}", "{}---\n", "---\n---\n{}...\n---\n# the end\n---"])
def test_empty_documents_do_not_count(layout):
    assert documents.load(layout.format("name: a\n")) == {"name": "a"}


def test_json_indented_with_tabs_is_read():
    assert JobSpec.from_yaml(json.dumps({"name": "😀", "command": "ls"}, indent="\t")).name == "😀"


def test_anchors_and_merges_work():
    spec = JobSpec.from_yaml(
        "name: a\ncommand: ls\ndatasets:\n- &first {name: d, mount: /a}\n- {<<: *first, mount: /b}\n"
    )
    assert [(mount.name, mount.mount) for mount in spec.datasets] == [("d", "/a"), ("d", "/b")]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("name: a\nname: b", '"name" is given twice'),
        ('{"name": "a", "name": "b"}', '"name" is given twice'),
        ('{"\\ud800": 1, "\\ud800": 2}', '"?" is given twice'),
        ("name: a\ncommand: echo a: b", "line 2"),
        ("name: a\n\tcommand: ls", "Line 2 is indented with a tab"),
        ("name:\xa0a\ncommand: ls", "Line 1 has a no-break space"),
        ("```yaml\nname: a\n```", "Line 1 is a Markdown fence"),
        ("name: a\n---\nname: b", "second YAML document begins on line 3"),
        ("name: a\ncommand: !ls", "Put the value in quotes"),
        ("name: a\ncommand: {{ x }}", "must be plain text"),
        ("name: a\nlabels: [caf\xe9]".encode("cp1252"), "Line 2 is not valid UTF-8"),
        ("名前\n\u0a05\nb".encode("utf-16")[:-1], "Line 3 is not valid UTF-16"),
        ('name: "\\UFFFFFFFF"', "Not valid YAML"),
        (BOMB, "20,000 values, with any YAML aliases"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 500}]", "4,194,304 characters, with any YAML aliases"),
        ("a: &a [*a]", "aliases"),
        ("[" * 5000, "32 levels deep"),
        ("#" * (2 << 20), "1 MiB"),
        ("", "mapping"),
        ("- a", "mapping"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_an_unreadable_document_names_the_cause(document, cause):
    with pytest.raises(SpecError) as refusal:
        JobSpec.from_yaml(document)
    assert cause in refusal.value.errors["spec"][0]


@pytest.mark.parametrize("write", [json.dumps, documents.dump])
def test_json_and_yaml_have_the_same_limits(write, monkeypatch):
    monkeypatch.setattr(documents, "MAX_NODES", 50)
    wide, deep = {f"k{n}": "a" for n in range(49)}, "a"
    for _ in range(documents.MAX_DEPTH):
        deep = {"k": deep}
    for at_the_limit, limit in ((wide, "values"), (deep, "levels")):
        assert documents.load(write(at_the_limit)) == at_the_limit
        with pytest.raises(SpecError, match=limit):
            documents.load(write({"k": at_the_limit}))


def test_reading_stops_at_a_limit(monkeypatch):
    monkeypatch.setattr(documents, "MAX_NODES", 50)
    with pytest.raises(SpecError, match="50 values"):
        documents.load("- a\n" * 60 + "}not: YAML")
    with pytest.raises(SpecError, match="1 MiB"):
        JobSpec.from_file("/dev/zero")


def test_a_refusal_names_at_most_a_hundred_faults():
    with pytest.raises(SpecError) as refusal:
        JobSpec.from_dict({f"k{n}": 1 for n in range(5000)})
    assert len(refusal.value.errors) == 100
