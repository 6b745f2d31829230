"""The fraction of a job that is done, its current candidate, and when its search must stop."""

import math
import time
from collections.abc import Sequence

from regfit_core.model.model import Document
from regfit_worker.fitting.result import ReportProgress
from regfit_worker.numerics.design.deadline import DEADLINE, check_deadline

_VALIDATION_FRACTION = 0.8
# A search ends this fraction of its timeout early, to fit and store its best candidate.
_RESERVED_FRACTION = 0.1
_MIN_RESERVED_S = 0.2


class Progress:
    """The deadline applies only while there is a finished result to fall back on."""

    def __init__(
        self, report: ReportProgress, candidate_count: int, is_validating: bool, deadline: float
    ) -> None:
        self._report = report
        self._candidate_count = candidate_count
        self._solver_start = _VALIDATION_FRACTION if is_validating else 0.0
        self._finished_count = 0
        self._fraction = 0.0
        self._history: Sequence[float] = ()
        self._candidate: Document | None = None
        self._started_count = 0
        self._started_at = time.monotonic()
        self._longest_s = 0.0
        self._has_model = False
        reserved_s = _RESERVED_FRACTION * (deadline - self._started_at) + _MIN_RESERVED_S
        self._deadline = deadline - reserved_s if deadline < math.inf else deadline
        # The fractions of a search at which its current stage starts and ends.
        self._stage = (0.0, 1.0)
        # The same, for the current model within its candidate.
        self._span = (0.0, 1.0)

    def start_model(self, share: float, has_fallback: bool = False) -> None:
        """The next model is expected to take `share` of what remains of the candidate."""
        start = self._span[0] + self._fraction * (self._span[1] - self._span[0])
        self._span, self._fraction, self._stage = (
            (start, start + share * (1 - start)),
            0.0,
            (0.0, 1.0),
        )
        self._has_model |= has_fallback
        self.finish_search()

    def start_stage(self, share: float) -> None:
        """The next stage is expected to take `share` of what remains of the search."""
        start = self._fraction / (self._solver_start or 1.0)
        self._stage = (start, start + share * (1 - start))

    def start_evaluation(self, fraction: float, **settings: object) -> None:
        """`fraction` of the current stage is done, and the candidate with `settings` is next."""
        self._started_count += 1
        self._started_at = time.monotonic()
        self._candidate = {"index": self._started_count, **settings}
        self.advance_stage(fraction)

    def advance_stage(self, fraction: float) -> None:
        start, end = self._stage
        self._advance_to(self._solver_start * (start + min(fraction, 1.0) * (end - start)))

    def finish_evaluation(self) -> None:
        """A candidate has a held-out loss, so the search may now be interrupted."""
        self._longest_s = max(self._longest_s, time.monotonic() - self._started_at)
        DEADLINE.set(self._deadline - self._longest_s)

    def finish_search(self) -> None:
        DEADLINE.set(self._deadline if self._has_model else math.inf)

    def record_fold(self) -> None:
        self._advance_to(self._fraction)

    def record_step(self, fraction: float, j_history: Sequence[float]) -> None:
        self._history = j_history
        self._advance_to(self._solver_start + fraction * (0.99 - self._solver_start))

    def finish_candidate(self, has_model: bool) -> None:
        self._finished_count += 1
        self._fraction, self._span = 0.0, (0.0, 1.0)
        self.start_model(1.0, has_model)

    def _advance_to(self, fraction: float) -> None:
        self._fraction = max(self._fraction, fraction)
        start, end = self._span
        done = (
            self._finished_count + start + self._fraction * (end - start)
        ) / self._candidate_count
        self._report(done, self._history, self._candidate)
        check_deadline()
