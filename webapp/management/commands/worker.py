from typing import Any

from webapp.server import commands, serving


class Command(commands.ServerCommand):
    help = "Run Celery tasks: prompt placement, transfers, notices and clean-up. Any number may run."

    def handle(self, *args: Any, **options: Any) -> None:
        commands.prepare_as_one_of_several("worker")
        serving.serve(None, on_ready=lambda: print("The worker is running.", flush=True), schedules=False)
