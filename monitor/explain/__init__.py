"""Finds the slice of traffic that accounts for a change, from the samples in a store.

Start at `question.explain`. It reads the samples (`requests`), an `inquiry` compares a period with
the time before it, and `wording` says what it found. The test itself is in `stats/slices.py`.
"""

from monitor.explain.explanation import Explanation
from monitor.explain.measures import Measurement
from monitor.explain.question import Question, explain

__all__ = ["Explanation", "Measurement", "Question", "explain"]
