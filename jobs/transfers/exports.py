"""A copy of a job's results in S3. Nothing there is ever deleted."""

from jobs.accounts.models import Team
from jobs.secrets import connections
from jobs.secrets.connections import Access
from jobs.storage import listings
from jobs.storage.volumes import Entry
from jobs.transfers import results
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress
from jobs.transfers.remote import urls
from runyard.errors import SpecError


def access_for(team: Team, url: str, field: str) -> Access:
    if access := connections.for_url(team, url):
        return access
    advice = "Add one on the Connections page, or with `runyard connection create`."
    raise SpecError({field: f"The team {team} has no connection that covers {url}. {advice}"})


def run(transfer: Transfer, progress: Progress) -> None:
    # Imported here, so that a server which never exports carries no S3 library.
    from jobs.transfers.remote import s3, s3_upload

    url = urls.check_folder("url", transfer.target)
    bucket, prefix = urls.bucket_and_key(url)
    progress.begin("listing")
    listing = results.listing(transfer, progress)
    progress.begin("exporting", listing.size, len(listing.files))
    with s3.client(access_for(transfer.team, url, "url")) as client:
        uploader = s3_upload.Uploader(client, bucket, progress, transfer.scratch)

        def send(item: tuple[str, Entry], in_parallel: bool = False) -> None:
            path, entry = item
            with listing.open(entry) as file:
                try:
                    uploader.send(file, prefix + path, in_parallel)
                except s3_upload.FileChanged:
                    raise listings.changed(entry.path) from None
            progress.add(files=1)

        small = {path: entry for path, entry in listing.files.items() if entry.size <= s3_upload.PART_BYTES}
        progress.in_parallel(send, small.items())
        for path, entry in listing.files.items():
            if path not in small:
                send((path, entry), in_parallel=True)
    # Tools leave links to their caches in results. That must not cost a job its export.
    progress.save(note=listings.left_out(listing.broken_links + listing.uncopyable))
