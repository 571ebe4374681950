from functools import partial
from pathlib import Path

from runyard.cli import files
from runyard.cli.common import AsJson, JobId, Yes, confirm, connect, group

app = group("What jobs wrote.")


@app.command("files", epilog="Example: runyard result files 12 --recursive")
def list_files(
    job_id: JobId, path: files.Folder = "", recursive: files.Recursive = False, as_json: AsJson = False
) -> None:
    """List a job's results, also while it runs."""
    files.print_entries(connect().result_files(job_id, path=path, recursive=recursive), as_json)


@app.command(epilog="Example: runyard result preview 12 predictions.csv")
def preview(job_id: JobId, path: files.File, rows: files.Rows = 20, as_json: AsJson = False) -> None:
    """Show the first rows of a file."""
    files.print_preview(connect().preview_result(job_id, path, rows=rows), as_json)


@app.command(epilog="Example: runyard result download 12 ./out --path model")
def download(job_id: JobId, folder: files.Destination = Path(), path: files.Part = "") -> None:
    """Copy a job's results to this machine. Run it again to resume."""
    files.download(partial(connect().download_results, job_id, folder, path=path), folder)


@app.command(epilog="Example: runyard result delete 12")
def delete(job_id: JobId, yes: Yes = False) -> None:
    """Delete the results of a job that has ended. Its log and metrics stay."""
    confirm(f"Delete the results of job {job_id} for good?", yes)
    connect().delete_results(job_id)
    print(f"Deleted the results of job {job_id}.")
