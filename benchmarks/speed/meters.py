"""What a worker's processes and Redis's nodes have spent."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

#: Redis logs commands that take over so many microseconds.
_SLOW = 1_000


class ProcessTree:
    """A process and all that descend from it. Peak memory is read as Linux reports it."""

    def __init__(self, pid):
        self.root = psutil.Process(pid)
        self._members = {self.root}
        #: The highest sum of its processes' peaks, in bytes. Shared pages count in each.
        self.peak_memory = 0

    def survey(self):
        """Look for new processes, and update `peak_memory`."""
        members = {self.root, *self.root.children(recursive=True)}
        # Until a new child has loaded its program, it reports its parent's memory.
        peaks = map(_peak_memory, members & self._members)
        self.peak_memory, self._members = max(self.peak_memory, sum(peaks)), members

    def cpu(self):
        """Seconds so far, with those of the processes that have ended."""
        self.survey()
        seconds = 0
        for process in self._members:
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                seconds += times.user + times.system + times.children_user + times.children_system
        return seconds


def own_cpu(pid):
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _peak_memory(process):
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


class Nodes:
    """The primaries of one Redis, from the moment at which this is made."""

    def __init__(self, servers):
        self._servers = servers
        self._ask("CONFIG", "SET", "slowlog-log-slower-than", _SLOW, "slowlog-max-len", 100_000)
        self._ask("SLOWLOG", "RESET")
        self._empty = self._used_memory()

    def cpu(self):
        return [own_cpu(server.process.pid) for server in self._servers]

    def memory(self):
        """The bytes by which each has grown."""
        return [now - then for now, then in zip(self._used_memory(), self._empty, strict=True)]

    def longest_script(self):
        """Seconds, or 0 if none took a millisecond."""
        logged = (entry for log in self._ask("SLOWLOG", "GET", -1) for entry in log)
        times = (took for _, _, took, words, *_ in logged if words[0].upper().startswith(b"EVAL"))
        return max(times, default=0) / 1e6

    def _used_memory(self):
        """Less the clients' buffers, which come and go."""
        infos = self._ask("INFO", "memory")
        return [info["used_memory"] - info["mem_clients_normal"] for info in infos]

    def _ask(self, *words):
        replies = []
        for server in self._servers:
            with server.client() as client:
                replies.append(client.execute_command(*words))
        return replies
