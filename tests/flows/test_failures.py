"""Jobs of several processes that really fail, and what each is told. A GPU's errors are quoted."""

import os
import signal

import pytest

from tests.support import nvml, scripts
from tests.support.scripts import GLOO, JOIN
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

CUDA_OUT_OF_MEMORY = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total capacity of 79.15 GiB of which "
    "1.02 GiB is free."
)
NCCL_TIMEOUT = (
    "[rank{rank}]:[E612 10:04:05.123456789 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught "
    "collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, "
    "Timeout(ms)=600000) ran for 600041 milliseconds before timing out."
)
GATED = """
import http.server, threading, huggingface_hub
class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401); self.send_header("X-Error-Code", "GatedRepo"); self.end_headers()
    def log_message(self, *_): pass
hub = http.server.HTTPServer(("127.0.0.1", 0), Hub)
threading.Thread(target=hub.serve_forever, daemon=True).start()
huggingface_hub.hf_hub_download("lab/model", "config.json", endpoint=f"http://127.0.0.1:{hub.server_port}")
"""
BUS_ERROR = """
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, index): os.kill(os.getpid(), signal.SIGBUS)
list(torch.utils.data.DataLoader(Rows(), num_workers=1))
"""


def on_rank_1(source, joined=False):
    """The others wait for it in a collective, or sleep."""
    others = "dist.all_reduce(torch.ones(1))" if joined else "time.sleep(600)"
    return (JOIN if joined else "") + f"if rank == 1:\n    exec({source!r})\n{others}\n"


# The script, more of the spec, and the cause. Rank 1 is to blame for each.
CASES = {
    "exception": (on_rank_1("raise ValueError('bad label')", joined=True), {}, "exception"),
    "on another replica": (on_rank_1("1 / 0", joined=True), {"replicas": 2, "processes": 1}, "exception"),
    "slow to exit": (
        on_rank_1(
            "import atexit; atexit.register(time.sleep, 600); "
            "atexit.register(dist.destroy_process_group); {}['a']",
            True,
        ),
        {},
        "exception",
    ),
    "own torchrun": (
        on_rank_1("raise KeyError('x')", joined=True),
        {"command": "torchrun --nproc-per-node 2 train.py", "processes": None},
        "exception",
    ),
    "sigkill": (
        on_rank_1("print('out of memory? never'); os.kill(os.getpid(), 9)", joined=True),
        {},
        "signal",
    ),
    "segfault": (on_rank_1("import ctypes; ctypes.string_at(0)"), {}, "signal"),
    "gpu memory": (
        on_rank_1(f"raise torch.OutOfMemoryError({CUDA_OUT_OF_MEMORY!r})", joined=True),
        {"args": ["--per_device_train_batch_size", "8", "--gradient_accumulation_steps=2"]},
        "gpu_out_of_memory",
    ),
    "host memory": (on_rank_1("torch.empty(1 << 46)", joined=True), {}, "host_out_of_memory"),
    "gloo timeout": (
        GLOO
        + "dist.init_process_group('gloo')\ngroup = dist.new_group(timeout=datetime.timedelta(seconds=3))\n"
        "time.sleep(600 * rank)\ndist.all_reduce(torch.ones(1), group=group)",
        {},
        "collective_timeout",
    ),
    "nccl timeout": (
        f"time.sleep(600 * rank)\nprint({NCCL_TIMEOUT!r}.format(rank=rank), flush=True)\nos.abort()",
        {},
        "collective_timeout",
    ),
    "left early": (on_rank_1("os._exit(0)", joined=True), {}, "lost_peer"),
    "module": (on_rank_1("import flash_attn.ops"), {}, "missing_module"),
    "file": (on_rank_1("open('/input/corpus/train.txt')"), {}, "missing_file"),
    "argument": (
        on_rank_1(
            "import argparse; p = argparse.ArgumentParser(); p.add_argument('--epochs'); p.parse_args()"
        ),
        {"args": ["--epocks", "3"]},
        "wrong_argument",
    ),
    "disk": (on_rank_1("with open('/dev/full', 'w') as file: file.write('x')"), {}, "disk_full"),
    "gated": (on_rank_1(GATED), {}, "gated_model"),
    "shared memory": (on_rank_1(BUS_ERROR, joined=True), {"args": ["--num_workers", "8"]}, "shared_memory"),
    "ecc": (
        on_rank_1("raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"),
        {},
        "gpu_fault",
    ),
    "drowned out": (
        "if rank == 1:\n    import atexit; atexit.register(time.sleep, 3); import absent\n"
        "time.sleep(1)\nfor step in range(40000): print(step, 'x' * 100)\ntime.sleep(600)",
        {},
        "missing_module",
    ),
    "handled": (
        on_rank_1(
            f"import traceback\ntry: raise MemoryError({CUDA_OUT_OF_MEMORY!r})\n"
            "except MemoryError: traceback.print_exc()\n"
            "print('step 5 loss 1.2'); sys.exit(3)"
        ),
        {},
        "unknown",
    ),
}
FIXES = {
    "gpu memory": {"args": ["--per_device_train_batch_size", "4", "--gradient_accumulation_steps=4"]},
    "file": {"datasets": [{"name": "corpus", "mount": "/input/corpus"}]},
    "argument": {"args": ["--epochs", "3"]},
    "gated": {"secrets": {"HF_TOKEN": "hf-token"}},
    "shared memory": {"args": ["--num_workers", "0"]},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    env = nvml.build(folder, nvml.h100s(1)) | {"NVML_XID_FILE": str(folder / "xid"), "RUNYARD_LIMITS": "on"}
    with Server(folder / "home", "--cpus", "4", env=env) as server:
        (folder / "train.txt").write_text("a")
        server.client.push_dataset("corpus", folder / "train.txt")
        yield server


@pytest.mark.parametrize("case", CASES)
def test_the_first_cause_and_its_rank(server, tmp_path, case):
    source, spec, cause = CASES[case]
    job = server.wait(
        scripts.submit(server, tmp_path, source, **{"processes": 2, "instance": "cpu.2"} | spec)
    )
    found = job["diagnosis"]
    assert (found["cause"], found["rank"], found["replica"]) == (cause, 1, spec.get("replicas", 1) - 1), (
        found,
        server.text(job["id"])[-3000:],
    )
    assert "ChildFailedError" not in str(found)
    if case == "sigkill":
        assert found["signal"] == "SIGKILL" and "memory" not in found["summary"]
    assert found["lines"] or case == "segfault"
    if case in FIXES:
        assert found["fix"]["changes"] == FIXES[case]


def test_a_rank_that_passes_the_instances_memory(server, tmp_path):
    server.client.create_instance("small", cpus=2, memory="700MiB")
    source = on_rank_1("held = b'x' * (1 << 30); time.sleep(600)")
    found = server.wait(scripts.submit(server, tmp_path, source, processes=2, instance="small"))["diagnosis"]
    assert (found["cause"], found["rank"], found["fix"]["label"]) == ("host_out_of_memory", 1, "Take cpu.1")


def test_a_replica_that_is_lost(server, tmp_path):
    job_id = scripts.submit(
        server, tmp_path, "print('up'); dist.all_reduce(torch.ones(1)); time.sleep(600)", JOIN, replicas=2
    )
    server.wait_for_text(job_id, "up")
    os.kill(
        int((server.home / f"jobs/{job_id}/attempt-1/replica-1/supervisor.pid").read_text()), signal.SIGKILL
    )
    found = server.wait(job_id)["diagnosis"]
    assert (found["cause"], found["replica"], found["fix"]["changes"]) == (
        "lost_node",
        1,
        {"preempt": "resumable"},
    )


def test_an_xid_that_only_the_driver_tells_of(server, tmp_path):
    crash = "while not os.path.exists('/results/go'): time.sleep(0.05)\n"
    crash += "raise RuntimeError('CUDA error: unknown error')"
    job_id = scripts.submit(server, tmp_path, on_rank_1(crash), processes=2, instance="h100.80g.1")
    wait_for(lambda: "gpu0" in str(server.client.telemetry(job_id)))
    (server.home.parent / "xid").write_text("79")
    (server.results(job_id) / "go").touch()
    found = server.wait(job_id)["diagnosis"]
    assert (found["cause"], found["rank"]) == ("gpu_fault", 1) and "Xid 79" in found["summary"]
