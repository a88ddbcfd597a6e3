"""A Fleet against ns-3's Minstrel and Thompson sampling managers, in examples/ns3. It needs ns-3 3.37 and g++."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean

EXAMPLE = Path(__file__).parent.parent / "examples" / "ns3"
MODES = ("plain", "clock", "hints")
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


def build(folder):
    libraries = [f"-lns3-{name}" for name in ("core", "network", "mobility", "propagation", "wifi")]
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
    given = parser.parse_args()
    cells = [(standard, channel) for channel in CHANNELS for standard in ("a", "n", "ac")]
    print("| channel | Minstrel, Mb/s | Thompson, Mb/s | " + " | ".join(MODES) + " |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as pool:
        ratios, found = [], pool.map(partial(cell, build(Path(scratch)), given.seed), cells)
        for (standard, channel), (minstrel, thompson, *ours) in zip(cells, found, strict=True):
            ratios.append([own / max(minstrel, thompson) for own in ours])
            shown = " | ".join(f"{ratio:.2f}" for ratio in ratios[-1])
            print(f"| 802.11{standard}, {channel} | {minstrel:.1f} | {thompson:.1f} | {shown} |", flush=True)
    for label, summary in (("geometric mean", geometric_mean), ("worst", min)):
        print(
            f"| **{label}** | | | " + " | ".join(f"**{summary(own):.2f}**" for own in zip(*ratios, strict=True)) + " |"
        )
