"""For each cause: what happened to the rank, and what to do."""

from jobs.diagnosis.failures.blame import Blame, signal_name

_HAPPENED = {
    "gpu_out_of_memory": "ran out of GPU memory",
    "host_out_of_memory": "ran out of host memory",
    "shared_memory": "ran out of shared memory",
    "disk_full": "could not write, because the disk is full",
    "gated_model": "was refused a gated model or dataset",
    "gpu_fault": "met a fault of its GPU",
    "collective_timeout": "never came to a collective, and the others timed out",
    "lost_peer": "left while the other ranks still needed it",
}
_UNCLAIMED = {
    "collective_timeout": "timed out waiting for another rank",
    "lost_peer": "lost its connection to another rank",
}
_ADVICE = {
    "gpu_out_of_memory": (
        "Lower the batch size for each GPU and accumulate gradients, or take a GPU with more memory."
    ),
    "host_out_of_memory": (
        "Take an instance with more memory, or load less at once: each rank and loader worker has a copy."
    ),
    "shared_memory": (
        "Loader workers hand batches over in /dev/shm. Use fewer workers or smaller batches, or more memory."
    ),
    "disk_full": (
        "Delete results that are not needed, or keep fewer checkpoints. An admin sees who uses the disk."
    ),
    "gated_model": (
        "Accept its terms on its Hugging Face page, and give the job that account's token as a secret in "
        "HF_TOKEN."
    ),
    "missing_module": (
        "Add its package to the job's requirements or image. If it is your own, check that it is in the code."
    ),
    "missing_package": "Check its name and version, and that it is built for the job's Python and platform.",
    "missing_file": (
        "Check the path. A job sees only its code and mounts, and a relative path starts in its workdir."
    ),
    "wrong_argument": "Correct the arguments. The program's usage, or its --help, lists those that it takes.",
    "gpu_fault": (
        "This is most likely the hardware, not the code. Run it again, and have an admin look at the node."
    ),
    "collective_timeout": (
        "Every rank must call the same collectives in the same order. Look for work that only some ranks "
        "do, or raise the timeout."
    ),
    "lost_peer": (
        "Every rank must make the same number of steps. Look for an early return, or for data that ranks "
        "share unevenly."
    ),
    "lost_node": "With retries or as resumable, a job goes on by itself from its last checkpoint.",
    "preempted": "A resumable job is queued again by itself, and goes on from its last checkpoint.",
    "time_limit": "Give it more time, or go on from its last checkpoint.",
    "exception": "The traceback shows where.",
    "unknown": "Its output shows no cause that is known. These are its last lines.",
}
_SIGNALS = {
    "SIGKILL": (
        "Nothing shows who sent it. It may have been a person, a watchdog, or a kernel that lacked "
        "memory for the whole node; an admin can look in the kernel's log."
    ),
    "SIGSEGV": "Native code crashed. With PYTHONFAULTHANDLER=1 the log shows the Python line.",
    "SIGBUS": "It touched a mapped file that had no room or had shrunk, as in a full /dev/shm.",
    "SIGABRT": "Native code gave up, perhaps while the process was exiting. Its last lines may say why.",
    "SIGILL": "A library was built for another processor.",
}
_MAX_QUOTE_LENGTH = 300


def happened(blame: Blame) -> str:
    """Goes after the rank's name. Empty where the exit record says all that is known."""
    fault = blame.fault
    if blame.cause == "signal" and blame.signal:
        return f"was ended by signal {blame.signal} ({signal_name(blame.signal)})"
    if fault is None:
        return ""
    said, name = fault.said[:_MAX_QUOTE_LENGTH].rstrip("."), fault.name[:_MAX_QUOTE_LENGTH]
    return {
        **_HAPPENED,
        **({} if blame.is_culprit else _UNCLAIMED),
        "missing_module": f"could not import {name}",
        "missing_package": f"could not install {name}",
        "missing_file": f"could not find {name}" if name else f"could not find a file: {said}",
        "wrong_argument": f"was given a wrong argument: {said.rpartition('rror: ')[2]}",
        "exception": f"raised {said}",
    }[blame.cause]


def advice(cause: str, signal: int | None = None) -> str:
    return _SIGNALS.get(signal_name(signal), "") if cause == "signal" and signal else _ADVICE.get(cause, "")
