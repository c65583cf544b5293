"""A cluster of real Redis or Valkey nodes, and the things that happen to one."""

from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations, pairwise
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.crc import key_slot
from redis.retry import Retry

from tests.services.process import free_port, wait_for
from tests.services.servers import Redis

HOST = "127.0.0.1"
_KEYS_AT_ONCE = 500


class RedisCluster(ExitStack):
    """Use it as a context manager. With `replicas`, each primary has one.

    Each of `nodes` is a `server`, so it has `url`, `client`, `kill` and `start`. A node that starts
    again remembers its place in the cluster, but no keys.
    """

    def __init__(self, folder, primaries=3, replicas=False, server=Redis, timeout=2.0, options=()):
        """A node that is silent for `timeout` seconds counts as failed."""
        super().__init__()
        self._primaries = primaries
        count = primaries * (2 if replicas else 1)
        self._bus_ports = [free_port() for _ in range(count)]
        common = [
            *("--cluster-enabled", "yes", "--cluster-node-timeout", round(timeout * 1000)),
            *("--cluster-allow-replica-migration", "no", "--cluster-replica-validity-factor", 0),
            *("--repl-diskless-sync-delay", 0, "--repl-diskless-load", "swapdb"),
            *options,
        ]
        self.nodes = [
            server(Path(folder, str(number)), options=[*common, "--cluster-port", port])
            for number, port in enumerate(self._bus_ports)
        ]
        self.url = self.nodes[0].url

    def __enter__(self):
        try:
            for node in self.nodes:
                self.callback(node.kill)
                node.start(wait=False)
            for node in self.nodes:
                node.wait_until_ready()
            self._form()
        except BaseException:
            self.close()
            raise
        return self

    def client(self):
        """A client of the whole cluster."""
        return redis.RedisCluster(HOST, self.primaries()[0].port, socket_timeout=120)

    @staticmethod
    def slot_of(key):
        return key_slot(key.encode() if isinstance(key, str) else key)

    def primaries(self):
        """The running nodes that are not replicas."""
        return [node for node in self._running() if _replication(node)["role"] == "master"]

    def primary_of(self, slot):
        """The node that has this slot, in the view of the first that is running."""
        layout = _layout(self._running()[0])
        port = next(port for first, last, port in layout if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def replica_of(self, primary):
        return next(
            node
            for node in self._running()
            if _replication(node).get("master_port") == primary.port
        )

    def settle(self):
        """Wait until the running nodes agree, serve every slot, and feed their replicas."""

        def settled():
            nodes = self._running()
            layouts = {_layout(node) for node in nodes}
            return (
                len(layouts) == 1
                and {port for *_, port in layouts.pop()} <= {node.port for node in nodes}
                and all(b"cluster_state:ok" in _ask(node, "CLUSTER", "INFO") for node in nodes)
                and all(_replication(node).get("master_link_status") != "down" for node in nodes)
            )

        def loaded_and_settled():
            with suppress(redis.BusyLoadingError):
                return settled()

        wait_for(loaded_and_settled, "the cluster to settle", every=0.05)

    def kill(self, node):
        """Kill a node. If it has a replica, `settle` waits for that to take over."""
        node.kill()

    def start(self, node):
        """Start a killed node again. If its replica has taken over, it becomes that one's."""
        node.start()
        self.settle()

    def fail_over(self, slot, meanwhile=lambda: None):
        """Promote the slot's replica, which misses what is written during `meanwhile`.

        The old primary stays up as a replica, and keeps the connections that it has.
        """
        old = self.primary_of(slot)
        new = self.replica_of(old)
        written = _replication(old)["master_repl_offset"]
        wait_for(lambda: _replication(new)["master_repl_offset"] >= written, "a copy", every=0.02)
        # With a wrong password the replica can't connect again.
        _ask(new, "CONFIG", "SET", "masterauth", "wrong")
        _ask(new, "CLIENT", "KILL", "TYPE", "master")
        meanwhile()
        _ask(new, "CLUSTER", "FAILOVER", "TAKEOVER")
        _ask(new, "CONFIG", "SET", "masterauth", "")
        wait_for(lambda: _replication(old)["role"] != "master", "a demotion", every=0.05)
        self.settle()

    def move(self, slot, to=None):
        """Move a slot with its keys, by default to the next primary."""
        with self.moving(slot, to):
            pass

    @contextmanager
    def moving(self, slot, to=None):
        """Begin to move a slot, and finish on leaving the block.

        Gives a function that moves up to so many keys, and returns how many it moved.
        """
        source, primaries = self.primary_of(slot), self.primaries()
        target = to or primaries[(primaries.index(source) + 1) % len(primaries)]

        def move_keys(count):
            if keys := _ask(source, "CLUSTER", "GETKEYSINSLOT", slot, count):
                _ask(source, "MIGRATE", HOST, target.port, "", 0, 60_000, "KEYS", *keys)
            return len(keys)

        _ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", _id(source))
        _ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", _id(target))
        try:
            yield move_keys
        finally:
            while move_keys(_KEYS_AT_ONCE):
                pass
            for node in dict.fromkeys([target, source, *primaries]):
                _ask(node, "CLUSTER", "SETSLOT", slot, "NODE", _id(target))
            self.settle()

    def flush(self, slot=None):
        """Empty every primary, or only the one that has this slot."""
        for node in self.primaries() if slot is None else [self.primary_of(slot)]:
            _ask(node, "FLUSHALL")

    def _running(self):
        return [node for node in self.nodes if node.running]

    def _form(self):
        count = self._primaries
        primaries, replicas = self.nodes[:count], self.nodes[count:]
        shares = pairwise(SLOTS * number // count for number in range(count + 1))
        for epoch, (node, (first, end)) in enumerate(zip(primaries, shares, strict=True), 1):
            _ask(node, "CLUSTER", "SET-CONFIG-EPOCH", epoch)
            _ask(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for (node, _), (other, bus) in combinations(
            zip(self.nodes, self._bus_ports, strict=True), 2
        ):
            _ask(node, "CLUSTER", "MEET", HOST, other.port, bus)
        self.settle()
        for replica, primary in zip(replicas, primaries, strict=False):
            _ask(replica, "CLUSTER", "REPLICATE", _id(primary))
        for primary in primaries if replicas else ():
            # Redis promotes no replica that has had nothing from its primary.
            _ask(primary, "PUBLISH", "formed", "")

        def roles_known():
            views = (_ask(node, "CLUSTER", "NODES") for node in self.nodes)
            return all(view.count(b"slave") == len(replicas) for view in views)

        wait_for(roles_known, "every node to know the replicas", every=0.05)
        self.settle()


def _ask(node, *words):
    """A node's own reply to a command, on a connection that no fault has touched."""
    once = Retry(NoBackoff(), 0)
    with redis.Redis(HOST, node.port, protocol=2, socket_timeout=120, retry=once) as client:
        return client.execute_command(*words)


def _id(node):
    return _ask(node, "CLUSTER", "MYID")


def _replication(node):
    return _ask(node, "INFO", "replication")


def _layout(node):
    """Each range of slots, with the port of its primary."""
    ranges = _ask(node, "CLUSTER", "SLOTS")
    return tuple(sorted((first, last, primary[1]) for first, last, primary, *_ in ranges))
