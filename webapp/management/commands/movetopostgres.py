from typing import Any

from django.conf import settings

from jobs import home
from runyard.errors import RunyardError
from webapp.postgres import moving
from webapp.server import bootstrap, commands, upgrading


class Command(commands.ServerCommand):
    help = (
        "Move the home's SQLite database into the empty one at RUNYARD_DATABASE_URL. Jobs may keep running."
    )

    def handle(self, *args: Any, **options: Any) -> str:
        here = home.current()
        if not settings.RUNYARD_DATABASE_URL:
            raise RunyardError("Set RUNYARD_DATABASE_URL to the PostgreSQL database to move into.")
        if not here.database.exists():
            raise RunyardError(f"{here.root} has no SQLite database. Name the home with --home.")
        with bootstrap.sole_server():
            upgrading.migrate(copy_first=False)
            rows = moving.move()
        return (
            f"Moved {rows:,} rows. Start the server with RUNYARD_DATABASE_URL set.\n"
            f"The old database is now {here.moved_database}. Remove it before nodes mount the home."
        )
