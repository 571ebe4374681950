from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from jobs import home
from jobs.secrets.rotation import rotate
from runyard.units import count_of


class Command(BaseCommand):
    help = "Encrypt all secrets and connections with a new key. The server may keep running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--lost", action="store_true", help="Go on without the old key. Its values must be entered again."
        )

    def handle(self, *args: Any, lost: bool, **options: Any) -> str:
        rotation = rotate(None, lost=lost)
        lines = [
            f"Encrypted {count_of(rotation.encrypted, 'value')} with a new key.",
            f"Back up {home.current().encryption_keys}.",
        ]
        if rotation.unreadable:
            lines.append(f"{count_of(rotation.unreadable, 'value')} must be entered again.")
        return "\n".join(lines)
