"""Put on a job's PYTHONPATH as `sitecustomize`: start our hooks, then run the module that this hides.

Any Python that an image holds runs this, however old, so it uses no newer syntax and never fails.
"""

import os
import sys

for _variable, _hook in (("RUNYARD_TRAINER_HOOK", "_trainer_hook"), ("RUNYARD_LR_SCALE", "_rate_hook")):
    if sys.version_info >= (3, 8) and os.environ.get(_variable, "0") != "0":
        try:  # noqa: SIM105
            __import__("runyard." + _hook)
        except ImportError:
            pass  # the job has a module of its own by that name

_path, _this = sys.path[:], sys.modules.pop(__name__)
sys.path[:] = [folder for folder in _path if os.path.abspath(folder) != os.path.dirname(__file__)]
_searched = sys.path[:]
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this
finally:
    sys.path[:] = _path + [folder for folder in sys.path if folder not in _searched]
