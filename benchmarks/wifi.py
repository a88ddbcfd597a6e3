"""A Fleet against ns-3's Minstrel and Thompson sampling managers, in examples/ns3. It needs ns-3 and g++."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import geometric_mean, print_row

EXAMPLE = Path(__file__).parent.parent / "examples" / "ns3"
MODES, STANDARDS = ("plain", "clock", "hints"), ("a", "n", "ac")
CHANNELS = {
    "near": "--metres=22 --seconds=3",
    "far": "--metres=55 --seconds=3",
    "walking away": "--metres=15 --speed=5 --seconds=10",
    "walking closer": "--metres=65 --speed=-5 --seconds=10",
    "a door": "--metres=25 --door=9",
    "fading at 1 Hz": "--metres=25 --doppler=1",
    "fading at 5 Hz": "--metres=25 --doppler=5",
    "a new fade each frame": "--metres=25 --nakagami=1 --seconds=3",
    "four peers": "--metres=22 --peers=4 --seconds=3",
    "a hidden neighbour": "--metres=30 --hidden=1 --seconds=3",
    "the first 0.3 s": "--metres=35 --settle=0 --seconds=0.3",
}


def build(folder, flags=""):
    libraries = flags.split() or [f"-lns3-{name}" for name in ("core", "network", "mobility", "propagation", "wifi")]
    subprocess.run(
        ["g++", "-std=c++17", "-O1", "-o", folder / "downlink", EXAMPLE / "downlink.cc", *libraries], check=True
    )
    return folder / "downlink"


def throughput(program, options, manager, seed):
    bridge = shlex.join([sys.executable, str(EXAMPLE / "bridge.py"), f"--mode={manager}", f"--seed={seed}"])
    chosen = f"--ns3::SlopewiseWifiManager::Bridge={bridge}" if manager in MODES else f"--manager={manager}"
    return float(subprocess.check_output([program, *options.split(), chosen, f"--RngRun={seed}"]))


def cell(program, seed, where):
    standard, channel = where
    managers = ["Minstrel" if standard == "a" else "MinstrelHt", "ThompsonSampling", *MODES]
    return [throughput(program, f"--standard={standard} {CHANNELS[channel]}", manager, seed) for manager in managers]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--flags", default="", help="g++'s flags for an ns-3 that is not the system's")
    given = parser.parse_args()
    cells = [(standard, channel) for channel in CHANNELS for standard in STANDARDS]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as pool:
        found = np.array(list(pool.map(partial(cell, build(Path(scratch), given.flags), given.seed), cells)))
    ratios = found[:, 2:] / found[:, :2].max(axis=1, keepdims=True)
    print_row("channel", *MODES, header=True)
    for channel, own in zip(CHANNELS, ratios.reshape(-1, len(STANDARDS), len(MODES)), strict=True):
        print_row(channel, *map(geometric_mean, own.T))
    print_row("**geometric mean**", *map(geometric_mean, ratios.T))
    print_row(f"**worst of all {len(cells)}**", *ratios.min(axis=0))
