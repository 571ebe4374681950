"""Writes, by subject. What other apps need is importable from here."""

from jobs.accounts.actions.links import create_sign_in_link, redeem_sign_in_link
from jobs.accounts.actions.teams import check_name, team_to_work_in
from jobs.accounts.actions.tokens import create_token, user_for_token
from jobs.accounts.actions.users import create_first_admin

__all__ = [
    "check_name",
    "create_first_admin",
    "create_sign_in_link",
    "create_token",
    "redeem_sign_in_link",
    "team_to_work_in",
    "user_for_token",
]
