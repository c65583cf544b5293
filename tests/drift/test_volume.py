import math
from itertools import permutations

import pytest

from monitor.config.base import DAY
from monitor.drift.state import Volume


@pytest.mark.parametrize("times", list(permutations([0, DAY, 2 * DAY])))
def test_a_step_that_comes_late_fades_nothing_twice(times):
    volume = Volume(first=0, time=0)
    for time in times:
        volume.add(time, labels=10, predictions=100)
    faded = 1 + math.exp(-1) + math.exp(-2)
    assert volume.time == 2 * DAY
    assert (volume.labels, volume.predictions) == pytest.approx((10 * faded, 100 * faded))
