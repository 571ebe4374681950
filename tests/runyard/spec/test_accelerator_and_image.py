import pytest

from runyard import JobSpec, SpecError
from runyard.spec import flags

DIGEST = "@sha256:" + "0a" * 32


def errors(**spec):
    with pytest.raises(SpecError) as refusal:
        JobSpec.from_dict({"name": "a", "command": "ls", **spec})
    return {field: " ".join(texts) for field, texts in refusal.value.errors.items()}


@pytest.mark.parametrize(
    "image",
    [
        *["bert", "python:3.12", "team/dle-bert_2:21.11-py3", "bert" + DIGEST, "bert:V1" + DIGEST],
        *["localhost:5000/bert", "[::1]:5000/a/b/c:1", "registry.example.com/docker:dind", "oci/bert:1"],
    ],
)
def test_an_image_alone_is_something_to_run(image):
    spec = {"name": "a", "image": image, "args": ["--epochs", "3"]}
    assert JobSpec.from_dict(spec).to_dict() == spec


@pytest.mark.parametrize(
    ("images", "words"),
    [
        (["-v", "--privileged", " -v/:/host"], 'cannot start with "-"'),
        (["docker://bert", "dir:/etc", "oci:bert", "oci-archive:a.tar", "docker-archive:a"], "a transport"),
        (
            ["docker-daemon:bert", "containers-storage:bert", "sif:a.sif", "tarball:a", "ostree:a"],
            "a transport",
        ),
        (["Bert", "bert:", "bert:-1", "a b", "/bert", "../bert", "bert@sha256:0a", "a:b@c/d"], "Write it as"),
        (["bert\n--privileged"], "one line"),
    ],
)
def test_an_image_name_is_never_an_option_or_a_transport(images, words):
    for image in images:
        assert words in errors(image=image)["image"], image


@pytest.mark.parametrize(
    ("accelerator", "field", "words"),
    [
        ({"type": "A100:2"}, "accelerator.type", "the count apart"),
        ({"type": "-A100"}, "accelerator.type", "a type alone"),
        ({"count": 2}, "accelerator.type", "required"),
        ({"type": "A100", "count": 0}, "accelerator.count", "1"),
        ({"type": "A100", "count": 1.5}, "accelerator.count", "whole number"),
        ({"type": "A100", "cuont": 1}, "accelerator.cuont", 'Did you mean "count"?'),
        ("A100", "accelerator", "mapping"),
    ],
)
def test_a_malformed_accelerator_is_refused(accelerator, field, words):
    assert words in errors(accelerator=accelerator)[field]


def test_an_accelerator_stands_in_place_of_an_instance():
    assert "not both" in errors(accelerator={"type": "A100"}, instance="cpu.1")["accelerator"]


def test_a_type_that_is_a_number_stays_text():
    accelerator = JobSpec.from_yaml("name: a\ncommand: ls\naccelerator: {type: 4090}").accelerator
    assert (accelerator.type, accelerator.count) == ("4090", 1)


@pytest.mark.parametrize(
    ("base", "given", "merged"),
    [
        ({"instance": "cpu.1"}, {"accelerator": {"type": "L4"}}, {"accelerator": {"type": "L4"}}),
        ({"accelerator": {"type": "L4"}}, {"instance": "cpu.1"}, {"instance": "cpu.1"}),
        (
            {"accelerator": {"type": "L4", "count": 2}},
            {"accelerator": {"type": "T4"}},
            {"accelerator": {"type": "T4", "count": 2}},
        ),
        ({"image": "a", "args": ["x"]}, {"image": "b"}, {"image": "b", "args": ["x"]}),
        ({"image": "a", "args": ["x"]}, {"command": "ls"}, {"image": "a", "command": "ls"}),
        ({"image": "a", "args": ["x"]}, {"script": "a.py"}, {"image": "a", "script": "a.py"}),
        (
            {"image": "a", "script": "a.py", "args": ["x"]},
            {"script": "b.py"},
            {"image": "a", "script": "b.py", "args": ["x"]},
        ),
        ({"command": "ls"}, {"image": "a"}, {"command": "ls", "image": "a"}),
    ],
)
def test_overrides(base, given, merged):
    assert flags.override(base, given) == merged


def test_an_image_alone_gets_every_argument_even_one_that_looks_like_a_script():
    spec = {"image": "bert", "args": ["train.py", "--epochs", "3"]}
    assert flags.with_script_from_arguments(spec) == spec


def test_with_nothing_else_to_run_the_arguments_are_a_command():
    given = {"args": ["python", "-m", "pkg.train", "a b"]}
    assert flags.with_script_from_arguments(given) == {"command": "python -m pkg.train 'a b'"}


def test_an_output_under_an_images_home_must_be_written_in_full():
    with pytest.raises(SpecError, match="write the path in full"):
        JobSpec.from_dict({"name": "a", "image": "bert", "outputs": ["~/out"]})
