"""An uploaded archive's contents as a new version."""

from itertools import islice

from jobs.storage.models import Upload
from jobs.storage.volumes import Volume, quoted
from jobs.transfers import versions
from jobs.transfers.archives.extraction import extract
from jobs.transfers.archives.formats import is_zip_or_tar_like
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress
from runyard.errors import RunyardError, SpecError


def only_archive(volume: Volume) -> str:
    """The path of the upload's one file, if that can be an archive."""
    entries = list(islice(volume.walk(), 2))
    if len(entries) != 1:
        held = "several" if entries else "none"
        raise SpecError({"files": f"To be unpacked, an upload must hold one file, but this holds {held}."})
    with volume.open(entries[0].path) as file:
        if not is_zip_or_tar_like(file):
            raise SpecError({"files": f"{quoted(entries[0].path)} is not a zip or tar archive."})
    return entries[0].path


def run(transfer: Transfer, progress: Progress) -> None:
    upload = Upload.objects.filter(pk=transfer.options["upload"]).first()
    if upload is None:
        raise RunyardError("The upload was finished or discarded before it could be unpacked.")
    name = only_archive(upload.volume)
    with upload.volume.open(name) as archive:

        def fill(volume: Volume) -> None:
            extract(archive, name, volume, progress, transfer.options["encoding"])

        versions.make(transfer, progress, upload.kind, fill, name, number=upload.number, job_id=upload.job_id)
