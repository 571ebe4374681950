from typing import Any

from webapp.server import commands, serving


class Command(commands.ServerCommand):
    help = "Place jobs, follow them and store their metrics. Any number may run."

    def handle(self, *args: Any, **options: Any) -> None:
        commands.prepare_as_one_of_several("scheduler")
        serving.serve(None, on_ready=lambda: print("The scheduler is running.", flush=True), works=False)
