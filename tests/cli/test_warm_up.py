import subprocess
import sys

from hornbeam.cli import warm_up


def test_a_later_run_compiles_nothing(hornbeam, frame, monkeypatch):
    monkeypatch.setattr(warm_up, "_ROWS", 200)
    assert "compiled and cached" in hornbeam("warm-up").out
    command = [sys.executable, "-m", "hornbeam", "train", "train.csv", "--label", "late"]
    later = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compil" not in later.stderr.lower()
