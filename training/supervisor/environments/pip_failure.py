"""Say in a sentence or two why pip failed."""

import re

from training.supervisor.environments.layers import ANOTHER_TORCH

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNREACHABLE = {
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted",
    "ProxyError": "the proxy gave no connection",
    "Connection refused": "the connection was refused",
    "name resolution": "its name could not be resolved",
    "Name or service not known": "its name could not be resolved",
    "timed out": "it did not answer in time",
    "Network is unreachable": "the node has no network",
}


def cause(output: str, code: int) -> str:
    output = _COLOUR.sub("", output.rpartition(ANOTHER_TORCH)[2])
    if re.search("No space left on device|Disk quota exceeded", output):
        return "The node's disk filled up while the requirements were installed."
    if code > 128:
        return f"pip was ended by signal {code - 128}" + (
            ", as when memory runs out." if code == 137 else "."
        )
    if missing := _last(r"^ERROR: No matching distribution found for (.+)", output):
        return _not_found(missing, output)
    if "ResolutionImpossible" in output:
        block = output.rpartition("The conflict is caused by:")[2].strip().partition("\n\n")[0]
        reasons = [line.strip() for line in block.splitlines()[:4]]
        return _sentence(
            f"The requirements conflict: {'; '.join(reasons).replace('The user req', 'the file req')}"
        )
    if "subprocess-exited-with-error" in output or "× " in output:
        return _not_built(output)
    if invalid := _last(r"^ERROR: (Invalid requirement: .+)", output):
        option = _last(r"error: (no such option: .+)", output)
        return _sentence(f"{invalid} ({option})" if option else invalid)
    if "DO NOT MATCH THE HASHES" in output:
        package = _last(r"^ +(\S+) from \S+.*:$", output) or "A package"
        return f"{package} does not match its hash in the requirements file."
    lines = output.strip().splitlines()
    last = _last(r"^ERROR: (?!Exception:)(.+)", output) or (
        lines[-1] if lines else f"it exited with code {code}"
    )
    return _sentence(f"pip failed: {last.strip()}")


def _not_found(requirement: str, output: str) -> str:
    retry = _last(r"(Retrying \(Retry\(total=0.*)", output)
    if retry:
        why = next((text for sign, text in _UNREACHABLE.items() if sign in retry), "the connection broke")
        return f"{requirement} could not be fetched from the package index, because {why}."
    if "401 Error" in output:
        return f"{requirement} could not be fetched, because the package index refused the credentials."
    sentence = f"No package matches the requirement {requirement}."
    versions = _last(r"\(from versions: (.+)\)", output)
    if versions and versions != "none":
        return f"{sentence} The newest versions are {', '.join(versions.split(', ')[-5:])}."
    if "require a different python version" in output:
        return f"{sentence} Its releases need another version of Python."
    return f"{sentence} Check its name, and the index and its credentials if it is a private package."


def _not_built(output: str) -> str:
    before, _, details = output.partition("error: subprocess-exited-with-error")
    package = (
        _last(r"Building (?:wheel|editable) for (\S+)", before)
        or _last(r"^(?:Collecting|Processing|Obtaining) (\S+)", before)
        or "A package"
    )
    if missing := _last(r"No matching distribution found for (.+)", details):
        return f"{package} could not be built. {_not_found(missing, details)}"
    if fatal := _last(r"^ *fatal: (.+)", before):
        return _sentence(f"{package} could not be fetched: {fatal}")
    printed = (details or output).partition("[end of output]")[0]
    error = (
        _last(r"^ +((?:[\w.]*(?:Error|Exception)|error)\b.*: .+)", printed) or printed.strip().split("\n")[-1]
    )
    return _sentence(f"{package} could not be built: {error.strip()}")


def _last(pattern: str, text: str) -> str:
    return "".join(re.findall(pattern, text, re.MULTILINE)[-1:]).strip()


def _sentence(text: str) -> str:
    return text[:500].rstrip(".:") + "."
