from typing import Any

from django.core.management.base import CommandParser

from jobs import home
from jobs.compute import pulses
from webapp.server import bootstrap, commands, serving


class Command(commands.ServerCommand):
    help = "Serve pages, the API and websockets. Any number may run."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        commands.add_web_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        commands.prepare_as_one_of_several("web")
        listener, url = commands.listen(host, port)
        lines = [f"Runyard is at {url}", *commands.sign_in_lines(url, bootstrap.first_admin())]
        home.write_private(home.current().url, url)
        serving.serve(
            listener,
            on_ready=lambda: print("\n".join(lines), flush=True),
            schedules=False,
            works=False,
            heartbeat=lambda: pulses.beat(pulses.WEB),
        )
