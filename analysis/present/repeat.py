"""Builds the shell command that runs a recorded study again."""

import filecmp
import shlex
from importlib.resources import files
from pathlib import Path

from secmig.analysis.load.sources import Run
from secmig.records.run_folder import FILES


def command(run: Run) -> str:
    """Returns a `secmig run` line for the original study if unchanged, else for the run's copy."""
    try:
        _, _, study, *words = shlex.split(run.manifest.command)
    except ValueError:
        study, words = run.manifest.study, []
    stored, options = run.folder.path / "study.toml", shlex.join(words)
    shipped, original = Path(str(files("secmig.configs"))) / f"{study}.toml", Path(study)
    for path, name in ((shipped, study), (original, str(original.absolute()))):
        same = path.is_file() and stored.is_file() and filecmp.cmp(path, stored, shallow=False)
        # If the run stored files that the study refers to, their originals may have changed.
        if same and not (run.folder.path / FILES).is_dir():
            return f"secmig run {shlex.quote(name)} {options}"
    if run.archive is None:
        return f"secmig run {shlex.quote(str(stored.absolute()))} {options}"
    archive = shlex.quote(str(run.archive.absolute()))
    zipped = run.archive.suffix.lower() == ".zip"
    unpack = f"python3 -m zipfile -e {archive}" if zipped else f"tar -xf {archive} -C"
    copy = '"$(find "$folder" -name study.toml)"'
    return f'folder=$(mktemp -d) && {unpack} "$folder" && secmig run {copy} {options}'
