from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.utils import timezone

from jobs import home
from jobs.compute import exposure, machine, pulses
from jobs.compute.models import Node
from runyard.units import count_of
from webapp.server import bootstrap, commands, serving


class Command(commands.ServerCommand):
    help = "Run Runyard: web, websockets, scheduler and Celery worker, with this machine as a node."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        commands.add_web_arguments(parser)
        parser.add_argument(
            "--cpus", type=machine.slots_argument, metavar="N", help="CPU slots to hand out (those detected)"
        )
        parser.add_argument("--address", help="how other nodes reach this one, for jobs that span them")
        parser.add_argument("--demo", action="store_true", help="queue the starter run if no job exists")

    def handle(self, *args: Any, host: str, port: int, cpus: int | None, demo: bool, **options: Any) -> None:
        here = home.current()
        with bootstrap.sole_server():
            listener, url = commands.listen(host, port)
            commands.prepare()
            admin = bootstrap.first_admin()
            node = bootstrap.register_this_machine(cpus, options["address"])
            starter = bootstrap.queue_starter(admin) if demo and admin else None
            home.write_private(here.url, url)

            lines = [f"Runyard is at {url}", f"  Home:     {here.root}", *_describe(node)]
            lines += commands.sign_in_lines(url, admin, starter)
            lines += ["", "Ctrl-C stops the server. Jobs keep running, and the next start picks them up."]
            serving.serve(
                listener,
                on_ready=lambda: print("\n".join(lines), flush=True),
                more_queues=[node.queue] if settings.RUNYARD_REDIS_URL else [],
                heartbeat=lambda: _beat(node),
            )


def _beat(node: Node) -> None:
    if settings.RUNYARD_DATABASE_URL:
        Node.objects.filter(pk=node.pk).update(heard_at=timezone.now())
    if Node.objects.joined().exists():
        pulses.beat(pulses.WEB)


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
