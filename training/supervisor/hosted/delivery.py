"""A pod's init container, in Runyard's image. It does what needs git or a login, and lends its Python."""

import ctypes
import importlib
import importlib.util
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from training.supervisor import code, interpreter, stacks
from training.supervisor.hosted import places, pod
from training.supervisor.images import lent_python, names
from training.supervisor.launch import Launch, SetupError
from training.supervisor.masking import Masker
from training.supervisor.output import Output
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.set_up import SET_UP_FAULTS, SetUp, record_of
from training.supervisor.spool import Spool

_NOT_LENT = shutil.ignore_patterns(
    *("site-packages", "dist-packages", "test", "tests", "idlelib", "tkinter", "turtledemo", "ensurepip"),
    *(
        "lib2to3",
        "distutils",
        "pydoc_data",
        "unittest",
        "asyncio",
        "xml",
        "config-*",
        "*.opt-?.pyc",
        "_test*",
    ),
)
# The supervisor's modules load libraries with these, and NVIDIA's driver wants the same libc's parts.
_MODULES = ("hashlib", "hmac", "zlib", "bz2", "lzma", "termios", "uuid")
_PARTS_OF_LIBC = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libm.so.6")


def run() -> int:
    spool = Spool(places.SPOOL)
    if spool.claim.exists() or spool.exit.exists():  # a second pod for the same replica
        return 1
    if not spool.launch.exists():
        print("The claim does not hold the server's home. An admin must correct the cluster's claim.")
        return 1
    masker = Masker([])
    try:
        launch = pod.read_launch(spool)
        _deliver(spool, launch, masker := Masker(launch.secrets.masked))
    except SET_UP_FAULTS as fault:
        spool.publish_exit(record_of(fault, masker))
        return 1
    return 0


def _deliver(spool: Spool, launch: Launch, masker: Masker) -> None:
    spool.scratch = Path(places.LOCAL, places.DELIVERY)
    scratch = Scratch(spool, launch, mark="")
    os.makedirs(scratch.temp)
    events, output = Events(spool.events, masker), Output(spool, masker)
    set_up = SetUp(launch, scratch, output, events, lambda: ("stopped", "") if spool.stop.exists() else None)
    try:
        if launch.image:
            _lend_python()
            if not (launch.command or launch.script or launch.module):
                _note_images_command(set_up)
        if launch.code:
            code.provide(set_up)
    finally:
        output.close()
        events.flush()
        events.file.close()


def _note_images_command(set_up: SetUp) -> None:
    """The supervisor takes its place in the manifest, and Kubernetes does not say what it was."""
    from training.supervisor.images.registry import Registry

    launch, image = set_up.launch, set_up.launch.image
    assert image and launch.hosting
    name = names.parse(image.name)
    wanted = name.pinned_to(image.digest)
    with set_up.phase("image"):
        try:
            found = Registry(wanted, launch.secrets.set_up, launch.hosting.insecure_registries).look_up()
        except SetupError as error:
            raise SetupError(
                f"{error} With a command or a script, only the node asks the registry."
            ) from None
        Path(places.LOCAL, places.IMAGE_SETTINGS).write_text(json.dumps(found["settings"]))


def _lend_python() -> None:
    for name in _MODULES:
        with suppress(ImportError):
            importlib.import_module(name)
    for name in _PARTS_OF_LIBC:
        with suppress(OSError):
            ctypes.CDLL(name)
    loader, sources = lent_python.parts()
    if not loader:
        raise SetupError("The Python in Runyard's image is linked statically, so it cannot be lent.")
    sources[places.LOADER] = sources[loader]
    sources |= {f"{places.KIT}/{name}": folder for name, folder in interpreter.PACKAGES.items()}
    sources |= {f"{places.KIT}/examples/bert": folder for folder in interpreter.EXAMPLES}
    if (binding := importlib.util.find_spec("pynvml")) and binding.origin:
        sources[f"{places.KIT}/pynvml.py"] = binding.origin
    if spy := stacks.program():
        sources[f"{places.KIT}/bin/py-spy"] = spy
    for target, source in sources.items():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.isdir(source):
            shutil.copytree(source, target, ignore=_NOT_LENT, ignore_dangling_symlinks=True)
        else:
            shutil.copy2(source, target)
