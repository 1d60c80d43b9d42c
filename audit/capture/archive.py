"""The capture program as one file that a host's Python can run."""

import io
import zipfile
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

_PROGRAM = Path(__file__).parent / "program"
# dpkt's own __init__ imports some seventy protocols, which would take a host most of a second.
_DPKT_MODULES = ("compat", "dns", "dpkt", "ssl", "ssl_ciphersuites", "utils")


def archive(settings: Mapping[str, object]) -> bytes:
    """The settings go inside, so that no marker shows in an argument list or a log."""
    content = io.BytesIO()
    dpkt = distribution("dpkt")
    with zipfile.ZipFile(content, "w") as files:
        files.writestr("__main__.py", f"from program.main import main\nmain({dict(settings)!a})\n")
        for path in _PROGRAM.glob("*.py"):
            files.writestr(f"program/{path.name}", path.read_bytes())
        files.writestr("dpkt/__init__.py", "")
        for name in (f"dpkt/{module}.py" for module in _DPKT_MODULES):
            files.writestr(name, dpkt.locate_file(name).read_text())
    return content.getvalue()
