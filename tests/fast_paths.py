"""Every fast path, as the attribute to replace and the stand-in that switches it off.

tests/test_fast_paths.py shows that none changes a result, and benchmarks/fast_paths.py that each
is worth its code.
"""

from unittest.mock import patch

import numpy as np
from aiokafka.consumer.fetcher import PartitionRecords

FAST_PATHS = {
    "JSON checked as it is parsed": (
        "monitor.inputs.messages.validation.Validator.from_json",
        lambda _, values, role, packs: [None] * len(values),
    ),
    "like JSON parsed into columns": (
        "monitor.inputs.messages.validation.checked_columns",
        lambda *_: None,
    ),
    "tables checked by column": (
        "monitor.inputs.messages.validation.Validator.from_columns",
        lambda *_: None,
    ),
    "ensembles packed as they are decoded": (
        "monitor.inputs.messages.validation.packed",
        lambda members: members,
    ),
    "tags kept as JSON": ("monitor.inputs.messages.validation.packed_tags", lambda tags: tags),
    "events with the same fields": ("monitor.scoring.columns._of_like_events", lambda _: None),
    "short answers spelt together": ("monitor.scoring.answers.short_spellings", lambda _: None),
    "short labels spelt together": ("monitor.join.labels.short_spellings", lambda _: None),
    "packed ensembles shaped together": ("monitor.scoring.vectors.packed_shapes", lambda _: None),
    "plain class names spelt together": (
        "monitor.scoring.name_lists._spell_plain",
        lambda names: (np.empty(names.shape, np.uint32), np.zeros(len(names), bool)),
    ),
    "plain keys of a map": ("monitor.scoring.classes.are_plain_and_unlike", lambda _: False),
    "labels without dress": (
        "monitor.join.grading._may_differ_in_dress",
        lambda labels, spelt, answers: spelt > 0,
    ),
    "ids with no record": (
        "monitor.join.matching.Matcher.start_records",
        lambda _, ids, entries: range(len(ids)),
    ),
    "records of one label, or unrelated": (
        "monitor.join.matching.Matcher.join_lone_labels",
        lambda _, indices, *rest: indices,
    ),
    "records that are one prediction": (
        "monitor.join.matching.Matcher.join_lone_predictions",
        lambda _, ids, *rest: range(len(ids)),
    ),
    "records with nothing related": ("monitor.join.relations.surely_unrelated", lambda *_: False),
    "plain columns of a table": ("monitor.inputs.files.tables._plain_column", lambda *_: None),
    "CSV without quotes": ("monitor.inputs.files.delimited._plain_cells", lambda *_: None),
    "quiet days counted at once": ("monitor.offline.quiet_days.QuietDays.suit", lambda _: False),
    "Avro vectors read at once": ("monitor.inputs.registry.avro.in_bulk", lambda schema: schema),
    "Kafka records not copied": ("monitor.kafka.internals._BareRecords", PartitionRecords),
}


def without(name):
    """A context in which a fast path is off."""
    return patch(*FAST_PATHS[name])
