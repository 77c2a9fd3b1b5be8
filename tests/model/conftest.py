import pytest

from hornbeam.model.scoring.scorer import Scorer
from hornbeam.model.scoring.sweep_plan import SweepPlan


@pytest.fixture(params=["walk", "sweep"])
def method(request, monkeypatch):
    """Make every prediction take one method, whatever it costs."""

    def expect(self, *sizes):
        if self._shared:
            expect(self._shared[0])
        elif request.param == "sweep" and self._plan is None:
            self._plan = SweepPlan(self.packed)

    monkeypatch.setattr(Scorer, "expect", expect)
    monkeypatch.setattr(Scorer, "_sweep_saving", lambda self, rows: 1)
