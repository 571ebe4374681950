"""Run a few lines of Python as a job's script."""

import textwrap

RANKS = "import os, signal, sys, time\nrank = int(os.environ.get('RANK', 0))\n"
GLOO = "import datetime, torch, torch.distributed as dist\n"
JOIN = GLOO + "dist.init_process_group('gloo')\n"
# For a script that must succeed: gloo's threads can abort an interpreter that exits under them.
LEAVE = "\ndist.destroy_process_group()\n"


def submit(server, folder, source, prologue="", **spec):
    (folder := folder / f"code-{len(list(folder.iterdir()))}").mkdir()
    (folder / "train.py").write_text(RANKS + prologue + textwrap.dedent(source))
    runs = {} if "command" in spec else {"script": "train.py"}
    return server.submit(code={"upload": server.client.push_code(folder)["digest"]}, **runs, **spec)
