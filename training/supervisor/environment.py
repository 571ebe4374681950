"""The variables that a job starts with."""

import os
import re
import sys
from collections.abc import Mapping

from training.supervisor import interfaces
from training.supervisor.launch import CODE_VARIABLE, Launch
from training.supervisor.processes import MARK_VARIABLE
from training.supervisor.scratch import Scratch, user_name

# These name files, which the job must then be able to read.
FILE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS"),
    *("NIX_SSL_CERT_FILE", "PIP_CERT", "PIP_CONSTRAINT"),
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NAMES = {
    *FILE_VARIABLES,
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *("LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH", "CUDA_HOME", "TRANSFORMERS_OFFLINE", "DO_NOT_TRACK"),
    "AWS_EC2_METADATA_DISABLED",
}
_PREFIXES = ("PIP_", "HF_", "LC_", "NCCL_", "GLOO_")
_CREDENTIAL_WORDS = ("TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "COOKIE", "CLIENT_CERT")
# These name the operator's own folders.
_OPERATOR_PATHS = ("_HOME", "_CACHE", "_DIR", "_PATH", "_CONFIG_FILE", "_TARGET", "_PREFIX", "_LOG")
_LOOPBACK_ONLY = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]


def inherited(host: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The host's settings that pass, and the names of those held back for a password in a URL."""
    passed, withheld = {}, []
    for name, value in host.items():
        if name in _NAMES or (name.startswith(_PREFIXES) and _is_harmless(name)):
            if "@" in value and re.search(r"(^|://)[^/\s]*@", value):
                withheld.append(name)
            else:
                passed[name] = value
    return passed, sorted(withheld)


def _is_harmless(name: str) -> bool:
    return not name.endswith(_OPERATOR_PATHS) and not any(word in name.upper() for word in _CREDENTIAL_WORDS)


def job_environment(launch: Launch, scratch: Scratch, passed: Mapping[str, str]) -> dict[str, str]:
    given, user = scratch.given_in_job, user_name()
    # The operator's PATH may be the only way to CUDA's or Homebrew's programs.
    host_path = [entry for entry in os.environ.get("PATH", "").split(":") if entry.startswith("/")]
    if launch.isolation != "none":
        host_path = [entry for entry in host_path if entry.startswith(("/usr/", "/opt/", "/nix/"))]
    path = [*scratch.programs, os.path.dirname(sys.executable), *host_path, *SYSTEM_PATH]
    # What is fanned out to several replicas has the node's network.
    is_offline = launch.own_network and not launch.outbound and launch.replicas == 1

    variables = {
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        **_rendezvous(launch),
        **passed,
        # The interfaces that the operator named are not in a network of the job's own.
        **(_LOOPBACK_ONLY if launch.own_network else {}),
        "PATH": ":".join(dict.fromkeys(path)),
        **scratch.variables,
        "HOME": f"{given}/home",
        "TMPDIR": scratch.temp_in_job,
        "USER": user,
        "LOGNAME": user,
        "HF_HOME": f"{scratch.cache_in_job}/huggingface",
        "TORCH_HOME": f"{scratch.cache_in_job}/torch",
        # Or the hub's client would retry for minutes before it turned to its cache.
        **({"HF_HUB_OFFLINE": "1"} if is_offline else {}),
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": str(max(1, launch.cpus // launch.processes)),
        "CUDA_VISIBLE_DEVICES": ",".join(launch.gpus),
        "RUNYARD_JOB_ID": str(launch.job),
        "RUNYARD_JOB_NAME": launch.name,
        "RUNYARD_ATTEMPT": str(launch.attempt),
        "RUNYARD_RESULTS": launch.results.target,
        "RUNYARD_METRICS": f"{given}/metrics.jsonl",
        "RUNYARD_METRICS_FORMAT": "2",
        **({} if "trainer" in launch.metrics.ignore else {"RUNYARD_TRAINER_HOOK": "1"}),
        **({"RUNYARD_OWN_NETWORK": "1"} if launch.own_network else {}),
        "NGC_JOB_ID": str(launch.job),
        "NGC_GPUS_PER_NODE": str(len(launch.gpus)),
        **{mount.variable: mount.target for mount in (launch.results, *launch.mounts) if mount.variable},
        **_tracker_defaults(launch),
        **launch.env,
        **launch.secrets.env,
        MARK_VARIABLE: scratch.mark,
    }
    # Last on the path, so that `runyard` is importable in any Python and the job's own modules win.
    code = variables.get(CODE_VARIABLE) if launch.code and not launch.module else None
    search = [variables.get("PYTHONPATH"), code, f"{given}/python"]
    variables["PYTHONPATH"] = ":".join(filter(None, search))
    return variables


def _tracker_defaults(launch: Launch) -> dict[str, str]:
    """So that anyone's script logs under the job's name, and an offline run outlives the job."""
    if not any(name.startswith("WANDB_") for name in (*launch.env, *launch.secrets.env)):
        return {}
    return {"WANDB_NAME": launch.name, "WANDB_DIR": launch.results.target}


def _rendezvous(launch: Launch) -> dict[str, str]:
    variables = {
        "NODE_RANK": str(launch.replica),
        "NUM_NODES": str(launch.replicas),
        "MASTER_ADDR": launch.master_addr,
        "MASTER_PORT": str(launch.master_port),
        "NGC_ARRAY_INDEX": str(launch.replica),
        "NGC_REPLICA_ID": str(launch.replica),
        "NGC_ARRAY_SIZE": str(launch.replicas),
        "NGC_ARRAY_TYPE": "PYTORCH",
        "NGC_MASTER_ADDR": launch.master_addr,
        # torchrun's defaults, so that one typed in a shell line does not take port 29500.
        "PET_MASTER_ADDR": launch.master_addr,
        "PET_MASTER_PORT": str(launch.master_port),
    }
    if launch.master_addr.startswith("127."):
        # Otherwise gloo and torchrun look up the hostname, which many machines cannot resolve.
        variables["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        variables["PET_LOCAL_ADDR"] = launch.master_addr
    elif launch.peers:
        variables["PET_LOCAL_ADDR"] = address = launch.peers[launch.replica].address
        if interface := interfaces.with_address(address):
            variables |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    return variables
