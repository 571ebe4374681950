"""Replace the key. Wherever this is cut short, the key file holds every key that the database needs.

1. The new key goes into the file, ahead of the old ones.
2. All values are encrypted with it, in one transaction.
3. Once that is committed, the keys that nothing uses leave the file.
"""

import os
import shutil
from dataclasses import dataclass

from django.db import transaction

from jobs import home
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.accounts.permissions import require_admin
from jobs.secrets import keys, vault
from runyard.errors import Conflict
from runyard.units import count_of


@dataclass(frozen=True)
class Rotation:
    key_id: str
    encrypted: int
    # Values whose key is lost. They stay as they are until someone enters them again.
    unreadable: int


def rotate(user: User | None, *, lost: bool = False) -> Rotation:
    """No user means the operator, at the server's shell. `lost` gives up on what cannot be decrypted."""
    if user:
        require_admin(user, "rotate the key")
    with transaction.atomic(durable=True):
        held = _remaining_keys() if lost else vault.checked_keys()
        rows = [row for model in vault.MODELS for row in model.objects.exclude(ciphertext="")]
        values = [(row, vault.decrypt(row, held)) for row in rows]
        unreadable = [row for row, value in values if value is None]
        if not lost and (damaged := next((row for row in unreadable if row.key_id), None)):
            raise Conflict(
                f'The {damaged._meta.verbose_name} "{damaged}" of {damaged.owner} is damaged. '
                "Have it replaced or deleted, or run `runyard-server rotatekey --lost`."
            )
        key = keys.generate()
        keys.write([key, *held])
        for row, value in values:
            if value is None:
                row.key_id = ""
            else:
                vault.encrypt(row, value, key)
            row.save(update_fields=["ciphertext", "key_id"])
        rotation = Rotation(keys.identify(key), len(rows) - len(unreadable), len(unreadable))
        audit.record(user, "key.rotate", rotation.key_id, detail=count_of(rotation.encrypted, "value"))
    _drop_unused_keys()
    return rotation


def _remaining_keys() -> list[str]:
    """A file that does not fit is set aside: it may be nearly right, or another server's only copy."""
    try:
        return vault.checked_keys()
    except keys.KeyUnavailable:
        path = home.current().encryption_keys
        try:
            shutil.copy(path, path.with_name(f"{path.name}.set-aside-{os.urandom(4).hex()}"))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise Conflict(f"{path} cannot be set aside: {error.strerror}.") from None
    try:
        return keys.read()
    except keys.KeyUnavailable:
        return []


@transaction.atomic
def _drop_unused_keys() -> None:
    # Read anew, since another rotation may have come between.
    newest, *older = vault.checked_keys()
    used = vault.key_ids_in_use()
    keys.write([newest, *(key for key in older if keys.identify(key) in used)])
