"""Encrypt and decrypt the values of secrets and connections.

Whoever encrypts, or changes the key file, does so in a transaction. SQLite admits one at a time,
across processes, so no value is ever stored under a key that a rotation is about to drop.
"""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.utils import timezone

from jobs.secrets import keys
from jobs.secrets.models import Connection, Secret
from runyard.errors import Conflict

MODELS: tuple[type[Secret], type[Connection]] = (Secret, Connection)


def seal(row: Secret | Connection, value: str) -> None:
    """Call it in the transaction that saves the row."""
    held = checked_keys()
    if not held:
        keys.write(held := [keys.generate()])
    encrypt(row, value, held[0])
    row.updated_at = timezone.now()


def reveal(row: Secret | Connection) -> str:
    while (value := decrypt(row, held := keys.read())) is None:
        tried = row.ciphertext
        row.refresh_from_db(fields=["ciphertext", "key_id"])  # a rotation may have ended since it was read
        if row.ciphertext != tried:
            continue
        if row.key_id and row.key_id not in map(keys.identify, held):
            raise _unavailable(held)
        cause = "is damaged in the database" if row.key_id else "was encrypted with a key that is lost"
        raise Conflict(f'The {row._meta.verbose_name} "{row}" {cause}. Enter its value again.')
    return value


def checked_keys() -> list[str]:
    """Refuses a wrong file: what was stored under it would be lost when the right one came back."""
    held = keys.read()
    if key_ids_in_use() - set(map(keys.identify, held)):
        raise _unavailable(held)
    return held


def key_ids_in_use() -> set[str]:
    used = (model.objects.order_by().values_list("key_id", flat=True).distinct() for model in MODELS)
    return {key_id for key_ids in used for key_id in key_ids if key_id}


def encrypt(row: Secret | Connection, value: str, key: str) -> None:
    row.ciphertext, row.key_id = Fernet(key).encrypt(value.encode()).decode(), keys.identify(key)


def decrypt(row: Secret | Connection, held: list[str]) -> str | None:
    try:
        return MultiFernet(map(Fernet, held)).decrypt(row.ciphertext.encode()).decode() if held else None
    except InvalidToken:
        return None


def _unavailable(held: list[str]) -> keys.KeyUnavailable:
    return keys.KeyUnavailable("is not the one that encrypted the stored secrets" if held else "is missing")
