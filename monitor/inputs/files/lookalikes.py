"""Warns where a file spells one model, version or segment in two ways, such as `EU` and `eu`.

The two are still counted apart, because they may be meant to differ.
"""

import logging
import unicodedata

from monitor.events import Batch
from monitor.inputs.spellings import quoted
from monitor.streams import Stream

_MOST_NAMES = 10_000
_WARNING = "the %ss %s and %s are counted apart; if they are one, spell them alike"

_log = logging.getLogger(__name__)


class Lookalikes:
    def __init__(self) -> None:
        #: For each field that hasn't had its warning, the first spelling of each name.
        self._first: dict[str, dict[str, str]] = {field: {} for field in Stream._fields}

    def warn_of(self, batch: Batch) -> None:
        for field, first in list(self._first.items()):
            if len(first) >= _MOST_NAMES:
                continue
            names = {*batch.predictions.values(field), *batch.labels.values(field)}
            for name in sorted(filter(None, names)):
                plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
                if first.setdefault(plain, name) != name:
                    _log.warning(_WARNING, field, quoted(first[plain]), quoted(name))
                    del self._first[field]
                    break
