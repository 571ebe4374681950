"""The manual's commands that are run by the test which has what they need, such as Slurm."""

from tests.docs import manual

# Each pattern is searched for in "PAGE: COMMAND".
ON_SLURM = r"^docs/clusters/slurm.md"
ON_KUBERNETES = r"^docs/clusters/kubernetes.md"
FOR_A_TEAM = r"^docs/clusters.md: (export|runyard-server web)"
JOIN_A_NODE = r"^docs/clusters.md: runyard-server node"
RUN_AN_IMAGE = r"^docs/jobs/images.md: runyard job run"
IN_THE_LAB = r"^docs/recipes/bert-lab.md: (?!runyard)"
MAKE_RUN = r": make run"
MAKE_DIST = r": make dist"
INSTALL_WITHOUT_MAKE = r": python3 -m venv"
BENCHMARKS = r"-m benchmarks\."
INSTALL_THE_CLIENT = r"^docs/cli.md: pip install"


def lines(pattern, places=None):
    found = dict.fromkeys(command.text for command in manual.all_commands() if command.is_among([pattern]))
    assert found, pattern
    return [manual.localised(text, places or {}) for text in found]
