"""libvirt's Python modules."""

import importlib
import threading
from functools import cache
from typing import Any

from secmig.records.errors import UnsupportedError


@cache
def bindings() -> Any:
    """The libvirt module, with its events flowing. It is optional, as it has to be compiled."""
    try:
        import libvirt
    except ImportError:
        raise UnsupportedError(
            "libvirt-python is not installed: install secmig with its `libvirt` extra, which "
            "compiles against libvirt-dev"
        ) from None

    def deliver_events() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    # libvirt would print each error as well as raise it.
    libvirt.registerErrorHandler(lambda context, error: None, None)
    libvirt.virEventRegisterDefaultImpl()
    threading.Thread(target=deliver_events, daemon=True).start()
    return libvirt


def qemu_bindings() -> Any:
    return importlib.import_module("libvirt_qemu")
