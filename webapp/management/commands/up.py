import fcntl
import tempfile
from argparse import ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from jobs import home
from jobs.compute import exposure
from jobs.compute.models import Node
from runyard.errors import RunyardError
from runyard.units import count_of
from training.supervisor.scratch import remove_tree
from webapp.server import address, bootstrap, serving


class Command(BaseCommand):
    help = "Run Runyard: web, websockets, scheduler and Celery worker."
    requires_system_checks = []
    suppressed_base_arguments = {
        *(
            "--version",
            "--verbosity",
            "--settings",
            "--pythonpath",
            "--traceback",
            "--no-color",
            "--force-color",
        )
    }

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--home", metavar="DIR", help="where all data lives (RUNYARD_HOME, or ~/.runyard)"
        )
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
        parser.add_argument("--port", type=int, default=8000, help="the port (8000); 0 takes any free one")
        parser.add_argument("--cpus", type=_slots, metavar="N", help="CPU slots to hand out (those detected)")
        parser.add_argument("--demo", action="store_true", help="queue the starter run if no job exists")

    def handle(self, *args: Any, host: str, port: int, cpus: int | None, demo: bool, **options: Any) -> None:
        here = home.current()
        with here.lock.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RunyardError(f"A server is already running from {here.root}.") from None
            listener = address.listen(host, port)
            url = address.url_of(host, listener)
            settings.ALLOWED_HOSTS.extend(address.host_names(host))
            settings.RUNYARD_LISTENING_PORT = listener.getsockname()[1]
            # A crash leaves half-sent files here, and perhaps the SSH key that git was using.
            remove_tree(here.temp)
            here.temp.mkdir(exist_ok=True)
            # Uploads wait in a temporary file, and /tmp is often memory.
            tempfile.tempdir = str(here.temp)

            bootstrap.migrate()
            admin = bootstrap.first_admin()
            node = bootstrap.register_this_machine(cpus)
            starter = bootstrap.queue_starter(admin) if demo and admin else None
            home.write_private(here.url, url)

            lines = [f"Runyard is at {url}", f"  Home:     {here.root}", *_describe(node)]
            if admin and not admin.has_usable_password():
                link = bootstrap.sign_in_url(url, admin, starter)
                lines += ["", f"Sign in as {admin} with this one-time link:", f"  {link}"]
            lines += ["", "Ctrl-C stops the server. Jobs keep running, and the next start picks them up."]
            serving.serve(listener, on_ready=lambda: print("\n".join(lines), flush=True))


def _slots(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65536:
        raise ArgumentTypeError("give a whole number from 1 to 65536")
    return int(text)


def _describe(node: Node) -> list[str]:
    gpus = count_of(len(node.gpus), "GPU") if node.gpus else "no GPU"
    sandbox = f"none. {node.isolation_advice}" if node.isolation == "none" else node.isolation
    return [
        f"  Hardware: {count_of(node.cpus, 'CPU')}, {gpus}",
        f"  Sandbox:  {sandbox}",
        f"  Ports:    {_ports(node)}",
        f"  Images:   {node.container_runtime or 'none. ' + node.containers['cause']}",
    ]


def _ports(node: Node) -> str:
    found = exposure.on_node(node, in_image=False)
    if not found.own_network:
        return f"{'open' if node.cluster.allows_open_ports else 'refused'}. {found.advice}"
    return (
        f"isolated, with a way out through {found.outbound}"
        if found.outbound
        else f"isolated but offline. {found.advice}"
    )
