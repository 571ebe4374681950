"""Check a launch, make what it needs and start its processes."""

import os

from training.supervisor import environment, gpus
from training.supervisor.command import command_line, with_host_paths
from training.supervisor.images.container import Container
from training.supervisor.images.entry import fit
from training.supervisor.images.order import for_image
from training.supervisor.images.users_container import UsersContainer
from training.supervisor.job_network import JobNetwork
from training.supervisor.keeper import MODES, Keeper
from training.supervisor.launch import CONTAINER, POD, Launch, SetupError
from training.supervisor.paths import is_within
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.view import job_view


def check(launch: Launch) -> None:
    if launch.isolation not in MODES:
        raise SetupError(f"There is no isolation mode {launch.isolation!r}.")
    if bool(launch.image and launch.image.runtime != POD) != (launch.isolation == CONTAINER):
        raise SetupError(f"An image and the isolation mode {CONTAINER!r} go together.")
    if launch.own_network and launch.isolation == "none":
        raise SetupError("A job without a sandbox cannot get a network of its own.")
    if launch.processes < 1:
        raise SetupError("A job needs at least one process.")
    for mount in launch.mounts:
        if not os.path.exists(mount.source):
            raise SetupError(f"{mount.source}, to be mounted at {mount.target}, does not exist.")


def start(launch: Launch, scratch: Scratch, events: Events, network: JobNetwork | None = None) -> Keeper:
    """This forks, so it comes before any thread."""
    if launch.isolation == "none":
        launch = with_host_paths(launch)
    for folder in (launch.results.source, launch.cache):
        os.makedirs(folder, exist_ok=True)
    for text in launch.notices:
        events.notice(text, text)
    passed, withheld = environment.inherited(os.environ)
    if withheld := [name for name in withheld if name not in launch.env | launch.secrets.env]:
        events.notice(
            "withheld",
            f"The server's {', '.join(withheld)} did not pass to the job, because credentials never do. "
            "Set what the job needs in its own environment.",
        )

    if network:
        network.warn_of_loopback(passed | launch.env | launch.secrets.env)

    equip_network = network.equip if network and launch.own_network else None
    if launch.image:
        if launch.image.runtime == POD:
            return Keeper("none", [], scratch, for_image(launch, launch.image, scratch, passed), fit=fit)
        kind = Container if launch.image.keeps_files else UsersContainer
        return kind(launch, launch.image, scratch, events, passed, equip_network)

    view = []
    if launch.isolation != "none":
        files = {path for name in environment.FILE_VARIABLES for path in passed.get(name, "").split(":")}
        view = job_view(
            launch, scratch, sorted(files), gpus.device_nodes(launch.gpus) + gpus.fabric_nodes(launch)
        )
    workdir = os.path.normpath(launch.workdir)
    order = {
        "argv": command_line(launch, scratch),
        "env": environment.job_environment(launch, scratch, passed),
        "workdir": workdir,
        "may_create_workdir": any(
            mount.writable and is_within(workdir, mount.target) for mount in (launch.results, *launch.mounts)
        ),
        "script": launch.script,
    }
    return Keeper(launch.isolation, view, scratch, order, equip_network)
