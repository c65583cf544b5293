"""What a store gives to `step`, and what `step` gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.join.basis import Basis
from monitor.streams import Stream
from monitor.sums.appends import Appends
from monitor.sums.buckets import Bucket
from monitor.sums.catalog import Catalog, StreamInfo


@dataclass(frozen=True)
class Loaded:
    """What a store held when a batch was loaded. Ids that have no record are left out."""

    records: dict[str, bytes]
    catalog: Catalog
    #: None until the first commit.
    basis: Basis | None = None
    #: The buckets of marks that the batch's labels need. The processor reads them after the rest.
    marks: Mapping[Bucket, bytes] = field(default_factory=dict)
    #: The cutoffs of some samples, as they last were. A request above one needn't be written.
    cutoffs: Mapping[Bucket, int] = field(default_factory=dict)
    #: Whether this is one shard of several. The catalog is then that of them all.
    sharded: bool = False

    @property
    def from_first_release(self) -> bool:
        """Whether only release 0.1.0, which keeps no basis, has counted here."""
        return self.basis is None and bool(self.catalog) and not self.sharded


@dataclass(frozen=True)
class Change:
    """Everything that a batch writes, all at once or not at all. Lifetimes count from `now`."""

    now: float
    horizon: float
    #: The records that grew, whole. They are kept for `horizon`, or as `kept_longer` says.
    records: dict[str, bytes] = field(default_factory=dict)
    kept_longer: dict[str, float] = field(default_factory=dict)
    #: The records of groups, each with its lifetime. They replace those that were loaded.
    groups: dict[str, tuple[bytes, float]] = field(default_factory=dict)
    sums: Appends = field(default_factory=dict)
    marks: Appends = field(default_factory=dict)
    #: These replace what their keys held.
    examples: Appends = field(default_factory=dict)
    #: New and changed entries of the catalog.
    streams: dict[Stream, StreamInfo] = field(default_factory=dict)
    #: If the batch adds streams: how many other workers may have added without passing a cap.
    room: int | None = None
    #: For a store that had no basis. The commit fails if another worker has given it one since.
    new_basis: Basis | None = None
    #: The least format that the store must have from now on. See docs/storage.md.
    format: int = 1
    #: A copy of what one shard of several leaves for shard 0 to write. See `shares.py`.
    handover: bytes | None = None
