import runpy
import shutil
from pathlib import Path

import pytest


@pytest.mark.skipif(
    not (shutil.which("g++") and Path("/usr/include/ns3/wifi-module.h").exists()),
    reason="ns-3 is not installed",
)
def test_the_manager_follows_a_fading_channel(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    wifi = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "wifi.py"))
    program, options = wifi["build"](tmp_path), "--standard=n --metres=25 --doppler=1 --settle=1 --seconds=3"
    ours, minstrel = (wifi["throughput"](program, options, manager, 1) for manager in ("hints", "MinstrelHt"))
    assert ours > 1.1 * minstrel > 20
