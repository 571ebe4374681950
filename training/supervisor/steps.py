"""The steps of set-up that a launch needs. Each leaves in `set_up.launch` what the job gets from it."""

from collections.abc import Callable

from training.supervisor import script_path
from training.supervisor.environments import own
from training.supervisor.launch import CODE_VARIABLE, POD, Launch
from training.supervisor.set_up import SetUp


def needed_by(launch: Launch) -> list[Callable[[SetUp], None]]:
    """Only these are loaded, which shortens a plain job's start. It is done now, ahead of any upgrade."""
    steps: list[Callable[[SetUp], None]] = []
    if launch.image and launch.image.keeps_files:
        from training.supervisor.images import pull

        steps.append(pull.provide)
    elif launch.image and launch.image.runtime != POD:
        from training.supervisor.images import users_pull

        steps.append(users_pull.provide)
    # A pod's init container has brought it already.
    if launch.code and not any(mount.variable == CODE_VARIABLE for mount in launch.mounts):
        from training.supervisor import code

        steps.append(code.provide)
    steps.append(lambda set_up: script_path.check(set_up.launch))
    if launch.requirements:
        from training.supervisor.environments import requirements

        steps.append(requirements.provide)
    elif not launch.image:
        steps.append(lambda set_up: own.on_node(set_up.scratch))
    return steps
