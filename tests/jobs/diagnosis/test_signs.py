"""What a rank's last lines show. `flows/test_failures.py` has whole jobs."""

import pytest

from jobs.diagnosis.failures.endings import Line
from jobs.diagnosis.failures.signs import fault_in

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
CHAINED = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
OUT_OF_MEMORY = f"{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        (OUT_OF_MEMORY, "gpu_out_of_memory"),
        (f"{OUT_OF_MEMORY}{CHAINED}{TRACEBACK}KeyError: 'a'", "gpu_out_of_memory"),
        (f"{OUT_OF_MEMORY}\nwandb: Syncing run\n 50%|##   | 5/10", "gpu_out_of_memory"),
        (f"{OUT_OF_MEMORY}\nstep 6 loss 1.5\n{TRACEBACK}KeyError: 'a'", "exception"),
        (f"{OUT_OF_MEMORY}\nstep 6 loss 1.5", None),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'apex'\n{TRACEBACK}KeyError: 'a'", "exception"),
        ("[C ServerApp] Bad config encountered: No such directory: '/workspace/bert'", "missing_file"),
        (f"ls: cannot access 'a': No such file or directory\n{TRACEBACK}KeyError: 'a'", "exception"),
        (f"{TRACEBACK}KeyError: 'a'\nException ignored in: <f>\n{TRACEBACK}FileNotFoundError", "exception"),
        (f"{OUT_OF_MEMORY}\n{TRACEBACK}subprocess.CalledProcessError: Command failed", "gpu_out_of_memory"),
        (f"{OUT_OF_MEMORY}\nThis happened in batch 7.", "gpu_out_of_memory"),
        (f"ERROR: bus error, of insufficient shared memory\n{TRACEBACK}EOFError", "shared_memory"),
        (f"{TRACEBACK}torch.distributed.DistNetworkError: The socket has failed to listen", "exception"),
        ("╭── Traceback (most recent call last) ──╮\n│ a.py:2 │\n╰──╯\nKeyError: 'a'", "exception"),
        ("ERROR: No matching distribution found for torhc==2", "missing_package"),
        ("Training failed: CUDA out of memory. Tried to allocate 2 GiB", "gpu_out_of_memory"),
        ("If you see CUDA out of memory, lower the batch size.", None),
        (TRACEBACK.replace("main()", "check('CUDA out of memory')") + "KeyError: 'a'", "exception"),
        (f"{TRACEBACK}OSError: [Errno 28] No space left on device: '/dev/shm/a'", "shared_memory"),
        (f"{TRACEBACK}OSError: [Errno 122] Disk quota exceeded", "disk_full"),
        ("bash: line 1: trian: command not found", "missing_file"),
        ('  File "train.py", line 3\n    def\n       ^\nSyntaxError: invalid syntax', "exception"),
    ],
)
def test_only_the_error_that_it_ended_with_counts(printed, cause):
    fault = fault_in([Line(0, str(index), 0, text) for index, text in enumerate(printed.split("\n"))])
    assert (fault and fault.cause) == cause
