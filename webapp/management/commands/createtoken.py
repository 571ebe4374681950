from jobs.accounts.actions import create_token
from jobs.accounts.models import User
from webapp.management.users import UserCommand


class Command(UserCommand):
    help = "Print a new API token. Only its hash is stored; revoke it in the admin."

    def credential(self, user: User) -> str:
        return create_token(user, "createtoken")
