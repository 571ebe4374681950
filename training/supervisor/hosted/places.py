"""Where things lie in a pod. The manifests and the supervisor agree on these."""

from training.supervisor.images import lent_python
from training.supervisor.scratch import INTERNAL

# In both containers.
SPOOL = "/run/runyard-spool"
LOCAL = "/run/runyard-pod"
KIT = lent_python.FOLDER
SECRETS = "/run/runyard-secrets"
SECRETS_FILE = f"{SECRETS}/secrets.json"
# In the init container.
CODE_SOURCE = "/run/runyard-source"
CODE_MIRRORS = "/run/runyard-mirrors"
# In the job's.
CACHE = f"{INTERNAL}/cache"

# Under LOCAL, as the init container leaves them.
DELIVERY = "delivery"
DELIVERED_CODE = f"{DELIVERY}/code"
IMAGE_SETTINGS = "image.json"

# In the spool, from the server: every replica's address.
PEERS = "peers.json"

INDEX_VARIABLE, NODE_VARIABLE, ADDRESS_VARIABLE = "RUNYARD_POD_INDEX", "RUNYARD_POD_NODE", "RUNYARD_POD_IP"

LOADER = f"{KIT}/loader"
# Where device plugins put the driver without telling the image's loader.
_DRIVERS = ("/usr/local/nvidia/lib64", "/usr/local/nvidia/lib")
ON_OWN_PYTHON = ("python", "-P", "-m", "training.supervisor.hosted")
ON_LENT_PYTHON = (
    *lent_python.through(LOADER, *_DRIVERS),
    *lent_python.PYTHON,
    f"{KIT}/training/supervisor/hosted/__main__.py",
)
