"""Makes venvs quickly, by linking to the dependencies that the tests' own venv has installed."""

import shutil
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement

_PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"


def create(folder):
    """A venv with the package's declared dependencies, and nothing else, not even pip.

    pip still checks each requirement of what it installs there, and fetches any that is not met.
    """
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    declared = tomllib.loads(_PYPROJECT.read_text())["project"]["dependencies"]
    for name in _needed(declared):
        _link(metadata.distribution(name), packages)


def pip(folder):
    """The command that runs pip on such a venv."""
    return [sys.executable, "-I", "-m", "pip", "--quiet", "--python", folder / "bin/python"]


def _needed(requirements):
    """The names of the installed distributions that these requirements lead to."""
    seen, waiting = set(), [(text, "") for text in requirements]
    while waiting:
        text, extra = waiting.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        found = metadata.distribution(requirement.name)
        for wanted in ("", *requirement.extras):
            if (found.name, wanted) not in seen:
                seen.add((found.name, wanted))
                waiting += [(text, wanted) for text in found.requires or ()]
    return {name for name, _ in seen}


def _link(distribution, packages):
    """It keeps the files' times, so that their bytecode stays valid. Scripts are left out."""
    files = {str(file) for file in distribution.files if ".." not in file.parts}
    files |= {cache_from_source(file) for file in files if file.endswith(".py")}
    for file in files:
        if (source := Path(distribution.locate_file(file))).exists():
            (packages / file).parent.mkdir(parents=True, exist_ok=True)
            try:
                (packages / file).hardlink_to(source)
            except OSError:  # It is on another file system.
                shutil.copy2(source, packages / file)
