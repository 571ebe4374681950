from dataclasses import replace

import pytest

from training.supervisor import script_path
from training.supervisor.launch import Code, Mount, Requirements, SetupError


@pytest.fixture
def launch(bench, tmp_path):
    (tmp_path / "code/src").mkdir(parents=True)
    (tmp_path / "code/src/train.py").touch()
    mounts = [Mount(str(tmp_path / "code"), "/code", True, "RUNYARD_CODE")]
    return bench.prepare(mounts=mounts, workdir="/code").launch


@pytest.mark.parametrize(
    ("script", "code", "advice"),
    [
        ("train.py", Code("/code"), "Did you mean src/train.py?"),
        ("src/Trian.py", Code("/code"), "Did you mean src/train.py?"),
        ("/code/src/train", None, "Did you mean /code/src/train.py?"),
        ("main.py", Code("/code", "https://git.example.com/a", "a" * 40), "committed and pushed?"),
        ("main.py", Code("/code", archive="x"), "without what its .gitignore leaves out."),
        ("main.py", None, "Upload it to what is mounted at /code, or correct the path."),
    ],
)
def test_the_advice_fits_where_the_code_came_from(launch, script, code, advice):
    with pytest.raises(SetupError, match=r"^The script /code/\S+ does not exist\. ") as refusal:
        script_path.check(replace(launch, script=script, code=code))
    assert str(refusal.value).endswith(advice)


def test_a_wrong_script_is_found_before_an_environment_is_built(each_mode, tmp_path):
    requirements = Requirements("/results/requirements.txt", str(tmp_path / "store"))
    replica = each_mode.start(script="a.py", files={"requirements.txt": ""}, requirements=requirements)
    assert (replica.wait().cause, replica.wait().phase) == ("setup", "start")
    assert replica.events("phase") == []


def test_a_script_outside_every_mount_gets_advice_too(each_mode):
    replica = each_mode.start(script="/shraed/file", mounts=[each_mode.mount("/shared")])
    assert replica.wait().message == "The script /shraed/file does not exist. Did you mean /shared/file?"
