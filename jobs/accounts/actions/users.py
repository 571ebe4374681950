"""New users, and passwords."""

import re

from django.contrib.auth import authenticate
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from jobs.accounts import audit, guesses
from jobs.accounts.models import Membership, Role, SignInLink, Team, User
from runyard.errors import SpecError

# ASCII only, so that no one can pass for someone else by look-alike letters.
USERNAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,149}"
USERNAME_RULE = "Use up to 150 letters, digits and . _ - + @, starting with a letter or digit."


@transaction.atomic
def create_first_admin() -> User:
    """The user `admin`, who has no password and signs in by link."""
    admin = User.objects.create_superuser("admin")
    team, _ = Team.objects.get_or_create(name="default")
    Membership.objects.create(team=team, user=admin, role=Role.ADMIN)
    return admin


def draft(username: str, password: str | None) -> User:
    """A user who is not saved yet."""
    check_username(username)
    user = User(username=username)
    if password is not None:
        _check_strength("password", password, user)
    user.set_password(password)
    return user


@transaction.atomic
def enrol(user: User, how: str) -> None:
    check_free(user.username)
    user.save()
    audit.record(user, "user.sign_up", user, detail=how)


def check_username(username: str) -> None:
    if not re.fullmatch(USERNAME_PATTERN, username):
        raise SpecError({"username": USERNAME_RULE})


def check_free(username: str) -> None:
    if is_taken(username):
        raise SpecError({"username": f'The username "{username}" is taken.'})


def is_taken(username: str) -> bool:
    # The audit log shows the server's own deeds under that name.
    return username.lower() == "runyard" or User.objects.filter(username__iexact=username).exists()


def user_for_password(username: str, password: str, address: str, browser: str | None = None) -> User | None:
    """Raises TooManyGuesses. `browser` names one in which this user has signed in before."""
    username = User.normalize_username(username)
    limits = guesses.for_browser(browser) if browser else guesses.for_stranger(username, address)
    with guesses.counted(limits, username, address) as guess:
        user = authenticate(username=username, password=password)
        guess.right = user is not None
    return user


def change_password(user: User, new_password: str, current_password: str | None, address: str) -> None:
    if user.has_usable_password():
        if not current_password:
            raise SpecError({"current_password": "Give your current password."})
        with guesses.counted(guesses.for_signed_in(user), user.username, address) as guess:
            guess.right = user.check_password(current_password)
        if not guess.right:
            raise SpecError({"current_password": "That is not your current password."})
    reset_password(user, new_password)


def reset_password(user: User, new_password: str) -> None:
    """For a user who has just proved who they are. A session holds a hash of the password, so all end."""
    _check_strength("new_password", new_password, user)
    user.set_password(new_password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        SignInLink.objects.filter(user=user).delete()
        audit.record(user, "user.change_password", user)


def _check_strength(field: str, password: str, user: User) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise SpecError({field: error.messages}) from None


@transaction.atomic
def set_email(user: User, email: str) -> None:
    user.email = email
    user.save(update_fields=["email"])
    audit.record(user, "user.email", user)
