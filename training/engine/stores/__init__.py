"""Folders of files, on a disk or in an object store."""

from training.catalog.locations import checked_location, split_location
from training.engine.console import UserError
from training.engine.stores.base import Store
from training.engine.stores.local import LocalStore


def open_store(location: str, parameter: str) -> Store:
    """`parameter` is what its errors blame."""
    scheme, path = split_location(location)
    if not scheme:
        return LocalStore(location, parameter)
    try:
        checked_location(location)
    except ValueError as error:
        raise UserError(f"{parameter}: {error}.") from None
    if scheme == "s3":
        from training.engine.stores.s3 import S3Store

        return S3Store(location, parameter, path)
    from training.engine.stores.drivers import DriverStore

    return DriverStore(location, parameter, scheme, path)
