from typing import Any

from django.core.management.base import CommandParser

from jobs.scheduler import fleet
from runyard.errors import RunyardError
from webapp.server import bootstrap, commands


class Command(commands.ServerCommand):
    help = "Add a node and print its token, for `runyard-server node` on that machine."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("name")
        parser.add_argument("--cluster", default="", help="made if it is new (the first cluster)")

    def handle(self, *args: Any, name: str, cluster: str, **options: Any) -> str:
        if (admin := bootstrap.first_admin()) is None:
            raise RunyardError("The server has no active admin.")
        return fleet.add(admin, name, cluster)[1]
