from tests.support.wheels import make_wheel


def test_requirements_go_on_top_of_the_nodes_packages_and_are_built_once(each_mode, project):
    make_wheel(project.wheels, "addon", requires=["torch"])
    make_wheel(project.wheels, "tqdm", "99.0")
    project.write({"requirements.txt": "--find-links wheels\naddon\ntqdm==99.0\n"})
    command = "addon-tool; python -c 'import tqdm, yaml; print(tqdm.VERSION)'; echo $VIRTUAL_ENV"

    first = project.start(each_mode, command)
    first.succeed()
    second = project.start(each_mode, command, env={"SEED": "2"})
    second.succeed()

    assert "Requirement already satisfied: torch" in first.log(phase="requirements")
    assert second.log(phase="requirements").startswith("Using the cached environment")
    for replica in (first, second):
        tool, overridden, prefix = replica.log().splitlines()[-3:]
        assert (tool, overridden) == (f"1.0 {prefix}", "99.0")
    assert len(project.stored()) == 1
