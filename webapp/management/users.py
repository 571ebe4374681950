from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs.accounts.models import User


class UserCommand(BaseCommand):
    """Prints a new credential for one user."""

    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", nargs="?", default="admin")

    def handle(self, *args: Any, username: str, **options: Any) -> str:
        user = User.objects.filter(username=username, is_active=True).first()
        if user is None:
            raise CommandError(f'There is no active user "{username}".')
        return self.credential(user)

    def credential(self, user: User) -> str:
        raise NotImplementedError
