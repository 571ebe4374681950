"""Django's PostgreSQL backend, made to behave as the rest of the code expects of a database."""

import select
from collections.abc import Callable
from typing import Any

from django.db.backends.postgresql import base

# Advisory locks are per database, and any number will do.
_WRITE_LOCK = int.from_bytes(b"runyard", "big")
START_LOCK = _WRITE_LOCK + 1


class DatabaseWrapper(base.DatabaseWrapper):
    # Lengths are checked where text comes in. SQLite never did, and all that it holds must fit here.
    data_types = base.DatabaseWrapper.data_types | {"CharField": "varchar"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(_without_nul)

    def set_autocommit(
        self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False
    ) -> None:
        """Transactions take turns, as on SQLite. What one has checked then holds until it commits.

        Reads and single statements do not wait.
        """
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if not autocommit:
            try:
                with self.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
            except BaseException:
                self.close()  # nobody will end this transaction
                raise

    def ensure_connection(self) -> None:
        """Threads keep their connections, and must not fail once each after PostgreSQL has restarted."""
        if (
            self.connection is not None
            and self.autocommit
            and not self.in_atomic_block
            and _is_dead(self.connection)
        ):
            self.close()
        super().ensure_connection()


def _without_nul(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    """PostgreSQL refuses NUL even in a search, where it should merely find nothing."""
    if not many and isinstance(params, list | tuple):
        params = [
            each.replace("\0", "\ufffd") if isinstance(each, str) and "\0" in each else each
            for each in params
        ]
    return execute(sql, params, many, context)


def _is_dead(connection: Any) -> bool:
    """Between statements, a server has nothing to say but goodbye."""
    if connection.closed:
        return True
    watch = select.poll()
    watch.register(connection.fileno(), select.POLLIN)
    return bool(watch.poll(0))
