"""The kinds of node that sinfo lists."""

import re

from jobs.executors.engines.engine import Machine

QUERY = ("--noheader", "--Node", "--format=%P|%a|%c|%m|%G")
_ROW = re.compile(r"^([^|\s]+?)(\*?)\|up\|(\d+)\|(\d+)\|(.*)$", re.MULTILINE)
# As in gpu:4, or gpu:h100:8(S:0-1).
_GPUS = re.compile(r"(?:^|,)gpu:(?:([\w.-]+):)?(\d+)(?=[(,]|$)")


def machines(listing: str) -> list[Machine]:
    """Those of the default partition get plain names, as on any other cluster."""
    found = []
    for partition, is_default, cpus, megabytes, gres in dict.fromkeys(_ROW.findall(listing)):
        options = {"partition": partition}
        for kind, count in _GPUS.findall(re.sub(r"\([^)]*\)", "", gres)) or [("", "0")]:
            found.append(
                Machine(
                    *("" if is_default else partition, int(cpus), int(megabytes) << 20, int(count), kind),
                    options=options,
                    gpu_options=options | ({"gres": f"gpu:{kind}"} if kind else {}),
                )
            )
    return found
