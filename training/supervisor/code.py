"""The set-up phase that gives a job its own writable copy of its code."""

import json
import os
from dataclasses import replace

from training.supervisor import code_archive, git
from training.supervisor.checkout import Checkout
from training.supervisor.launch import CODE_VARIABLE, Code, Mount
from training.supervisor.mirrors import runner
from training.supervisor.set_up import SetUp


def provide(set_up: SetUp) -> None:
    launch = set_up.launch
    assert launch.code
    folder = f"{set_up.scratch.folder}/code"
    with set_up.phase("code"):
        os.mkdir(folder)
        if launch.code.archive:
            set_up.say("Unpacking the uploaded folder")
            code_archive.unpack(launch.code.archive, folder, lambda: set_up.pause(0))
        else:
            _check_out(set_up, launch.code, folder)
    mount = Mount(folder, launch.code.target, writable=True, variable=CODE_VARIABLE)
    set_up.launch = replace(launch, mounts=[*launch.mounts, mount])


def _check_out(set_up: SetUp, code: Code, folder: str) -> None:
    saved = set_up.launch.secrets.set_up.get(git.LOGIN_KEY)
    login = git.Login(**json.loads(saved)) if saved else None
    with git.opened(set_up.scratch.folder, runner(set_up, shown=False), login) as tool:
        commit = Checkout(set_up, tool, code.mirrors, folder).fill(code.repository, code.commit)
    set_up.events.add("resolved", values={"code": {"commit": commit}})
