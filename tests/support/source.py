"""The Python files of the product."""

from pathlib import Path

_PACKAGES = [path.parent for path in Path(__file__).parents[2].glob("*/__init__.py")]
SOURCES = sorted(path for package in _PACKAGES for path in package.rglob("*.py"))
