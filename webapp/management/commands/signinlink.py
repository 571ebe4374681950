from jobs import home
from jobs.accounts.models import User
from webapp.management.users import UserCommand
from webapp.server.bootstrap import sign_in_url


class Command(UserCommand):
    help = "Print a one-time sign-in link, good for a day."

    def credential(self, user: User) -> str:
        return sign_in_url(home.current().url.read_text().strip(), user)
