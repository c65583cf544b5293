"""Finds the programs that the tests run, and fetches those that are missing.

Everything fetched is unpacked under `.services/`. That needs no root, installs nothing on the
system and starts no daemon.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.services import debian, java
from tests.services.home import HOME, Missing, lock, run_logged

KAFKA_VERSION = "4.1.2"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class Source(NamedTuple):
    debian: str | None = None
    path: str = ""  # a pattern for the program in the Debian package, if it isn't usr/bin/NAME
    conda: str | None = None
    prefer_conda: bool = False
    data: str = ""  # a folder that Debian's build expects at a fixed place
    provided: tuple[str, ...] | None = None  # if set, all other dependencies are unpacked too
    alternatives: tuple[str, ...] = ()  # packages to try, where the system offers no `debian`


_TEMPLATES = "usr/share/prometheus/alertmanager"

SOURCES = {
    "redis-server": Source("redis-server", conda="redis-server"),
    "valkey-server": Source("valkey-server", conda="valkey-server", prefer_conda=True),
    "prometheus": Source("prometheus", conda="prometheus"),
    "promtool": Source("prometheus", conda="prometheus"),
    "alertmanager": Source(
        "prometheus-alertmanager", "usr/bin/prometheus-alertmanager", data=_TEMPLATES
    ),
    "amtool": Source("prometheus-alertmanager", data=_TEMPLATES),
    "chromium": Source("chromium", "usr/lib/chromium/chromium"),
    "docker-compose": Source("docker-compose", conda="docker-compose", prefer_conda=True),
    "kubectl": Source("kubernetes-client", conda="kubernetes-client", prefer_conda=True),
    "openssl": Source("openssl", conda="openssl"),
    # The C library has to be the system's, since it must match the system's loader.
    "java": Source(
        "openjdk-17-jre-headless",
        "usr/lib/jvm/*/bin/java",
        conda="openjdk",
        provided=("libc6", "ca-certificates-java"),
        alternatives=("openjdk-21-jre-headless", "openjdk-25-jre-headless"),
    ),
    "mvn": Source(
        "maven",
        "usr/share/maven/bin/mvn",
        conda="maven",
        provided=("libc6", "default-jre-headless"),
    ),
}
_HINTS = {"java": f"Java {java.OLDEST} or later"}

_MAVEN_SETTINGS = Path("/etc/maven/settings.xml")


@cache
def tool(name):
    """The path of a program: from PATH, or else from Debian or conda-forge."""
    source = SOURCES[name]
    if found := _on_path(name) or _on_path(Path(source.path or name).name):
        return found
    launcher = HOME / "bin" / name
    fetchers = [_from_conda, _from_debian] if source.prefer_conda else [_from_debian, _from_conda]
    with lock(source.debian or name):
        for fetch in fetchers:
            if not launcher.exists():
                with suppress(subprocess.CalledProcessError):
                    fetch(name, source)
    if not launcher.exists():
        raise Missing(
            f"Install {_HINTS.get(name, source.debian)}, so that `{name}` is on PATH: "
            f"it could not be fetched (see {HOME / 'fetch.log'})."
        )
    return launcher


@cache
def kafka_classpath():
    """The broker's jars, from Maven Central or the mirror in the user's Maven settings."""
    home = HOME / f"kafka-{KAFKA_VERSION}"
    with lock("kafka"):
        if not (home / "libs").exists():
            home.mkdir(exist_ok=True)
            (home / "pom.xml").write_text(_POM)
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=partial"]
            try:
                _maven(*goal, cwd=home)
            except subprocess.CalledProcessError:
                raise Missing(
                    f"Put the jars of Apache Kafka 4 in {home / 'libs'}: "
                    f"Maven could not fetch them (see {HOME / 'fetch.log'})."
                ) from None
            (home / "partial").rename(home / "libs")
    return str(home / "libs" / "*")


def _on_path(name):
    """The first program of this name, passing over any Java that is too old."""
    for folder in dict.fromkeys(os.get_exec_path()):
        found = shutil.which(name, path=folder)
        if found and (name != "java" or java.is_recent(found)):
            return Path(found)
    return None


def _maven(*arguments, cwd):
    """Run Maven on the broker's Java, with the user's own settings and download cache."""
    maven = tool("mvn")
    if maven.is_relative_to(HOME) and _MAVEN_SETTINGS.exists():
        arguments = ("--global-settings", _MAVEN_SETTINGS, *arguments)
    environment = {key: value for key, value in os.environ.items() if key != "JAVA_HOME"}
    environment["PATH"] = os.pathsep.join([str(tool("java").parent), *os.get_exec_path()])
    environment.setdefault("MAVEN_OPTS", " ".join(java.SHORT_RUN))
    run_logged(maven, "--batch-mode", "--quiet", *arguments, cwd=cwd, env=environment)


def _from_debian(name, source):
    if not (source.debian and shutil.which("apt-get")):
        return
    root = HOME / "debian" / source.debian
    for package in (source.debian, *source.alternatives):
        if not root.exists():
            with suppress(subprocess.CalledProcessError):
                debian.unpack(package, root, source.provided)
    program = next(root.glob(source.path or f"usr/bin/{name}"), None)
    if program is None:
        return
    libraries = [*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*")]
    libraries += root.glob("usr/lib/*-linux-*/pulseaudio")
    _write_launcher(
        name,
        program,
        _relocate(program, root, source.data) if source.data else "",
        LD_LIBRARY_PATH=os.pathsep.join(map(str, libraries)),
        PYTHONPATH=str(root / "usr/lib/python3/dist-packages"),
    )


def _relocate(program, root, data):
    """Point the unpacked program at its unpacked data, whose path Debian compiles in.

    The new path must be as long as the old, so it goes through a descriptor. Returns the shell
    line that opens it.
    """
    old = f"/{data}".encode()
    program.write_bytes(program.read_bytes().replace(old, b"/proc/self/fd/9".ljust(len(old), b"/")))
    return f"exec 9<{shlex.quote(str(root / data))}\n"


def _from_conda(name, source):
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not (source.conda and conda):
        return
    prefix = HOME / "conda" / source.conda
    if not (prefix / "bin" / name).exists():
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_logged(conda, "create", "--yes", "--prefix", prefix, *channel, source.conda)
    _write_launcher(name, prefix / "bin" / name)


def _write_launcher(name, program, prelude="", **environment):
    if name == "java":
        java.trust_what_the_system_does(program)
    exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in environment.items())
    launcher = HOME / "bin" / name
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(f'#!/bin/sh\n{prelude}{exports}exec {shlex.quote(str(program))} "$@"\n')
    launcher.chmod(0o755)
