"""`slopewise serve` on loopback, against an empty FastAPI route, at 64 connections. It needs the program wrk."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import slopewise as sw
from slopewise.model.wording import counted
from slopewise.study import Schedule, Visit

EPISODES, SECONDS = 2000, 5
EMPTY = """
import fastapi, gc, socket, uvicorn
app, listener = fastapi.FastAPI(), socket.create_server(("127.0.0.1", 0))
@app.post("/ofrep/v1/evaluate/flags/{flag}")
async def nothing(flag: str):
    return {}
gc.freeze()
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
"""
REQUESTS = """
local n = 0
request = function()
  n = n + 1
  local visitor = %d + n %% %d
  local body = '{"context": {"targetingKey": "' .. visitor .. '"}}'
  return wrk.format("POST", "/ofrep/v1/evaluate/flags/" .. visitor %% %d, nil, body)
end
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout
  io.write("figures ", summary.requests / summary.duration * 1e6, " ", latency:percentile(99) / 1e3, " ", failed, "\\n")
end
"""


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def load(url, folder, first, visitors, flags, seconds=SECONDS):
    """Requests a second, and the 99th percentile in ms, as these visitors come in turn."""
    (script := folder / "requests.lua").write_text(REQUESTS % (first, visitors, flags))
    said = subprocess.check_output(
        ["wrk", "-t1", "-c64", f"-d{seconds}s", "--timeout", "20s", "-s", script, url], text=True
    )
    rate, slowest, failed = map(float, re.search("figures (.*)", said)[1].split())
    if failed:
        raise SystemExit(f"{failed:.0f} requests failed")
    return rate, slowest


def metric(url, name):
    with urllib.request.urlopen(f"{url}/metrics") as response:
        return float(re.search(rf"^{name} (.*)", response.read().decode(), re.MULTILINE)[1])


def fill(study, first, last, flags):
    for start in range(first, last, 10_000):
        visits = [Visit(str(visitor % flags), str(visitor)) for visitor in range(start, start + 10_000)]
        study.service.visitors().assign(visits)


def by_periods(folder, arms, counts=(30, 300), visitors=300):
    """Seconds to assign one new visitor, in an episode that has had so many periods."""
    studies = [sw.Study("periods", arms, storage=folder / f"{count}.db", seed=0) for count in counts]
    for study, count in zip(studies, counts, strict=True):
        study.service.prepare()
        for period in range(count):
            study.plan({"0": 1000}, batch=period, min_share=0.02)
            study.service.visitors().assign([Visit("0", f"{period} {k}") for k in range(20)])
    seconds = [0.0] * len(counts)
    desks = [study.service.visitors() for study in studies]
    for visitor in range(visitors):
        for place, desk in enumerate(desks):
            start = time.perf_counter()
            desk.assign([Visit("0", str(visitor))])
            seconds[place] += time.perf_counter() - start
    return seconds


def main(storage, folder, workers, rates_only):
    arms, _ = sw.scenario("prices", 1, seed=0)
    study = sw.Study("benchmark", arms, storage=storage, seed=0)
    study.describe({number: {} for number in range(EPISODES)})
    with (
        running("-c", EMPTY) as empty,
        running(
            "-m", "slopewise", "serve", storage, "--name", "benchmark", "--port", 0, "--no-token", "--workers", workers
        ) as url,
    ):
        while study.service.unplanned(Schedule(), 1):
            time.sleep(0.5)
        for place, flags in enumerate((1, EPISODES)):
            fill(study, first := place * 10**8, first + 50_000, flags)
            peer = load(empty, folder, 0, 10**6, flags)[0]
            returning, new = (
                load(url, folder, first, 50_000, flags)[0],
                load(url, folder, first + 10**6, 10**7, flags)[0],
            )
            print(f"{counted(flags, 'episode')}: returning visitors {returning / peer:.2f}, new ones {new / peer:.2f}")
        if rates_only:
            return
        few, many = by_periods(folder, arms)
        print(f"a new visitor at 300 periods: {many / few:.2f} times the cost at 30")
        memory, planned = metric(url, "process_resident_memory_bytes"), EPISODES
        for label, first, visitors in (("returning", 0, 50_000), ("new", 3 * 10**8, 10**7)):
            usual = load(url, folder, first, visitors, 1)[1]
            study.describe({f"{label} {number}": {} for number in range(EPISODES)})  # which the server then plans
            planned, busy = planned + EPISODES, []
            while not busy or metric(url, "slopewise_plans_total") < planned:  # the load lasts as long as the planning
                busy.append(load(url, folder, first and first + 10**6 * (len(busy) + 10), visitors, 1)[1])
            ratio = max(busy) / usual
            print(f"{label}, 99th percentile: {usual:.1f} ms, and {ratio:.1f}× while {EPISODES:,} were planned")
        fill(study, 4 * 10**8, 4 * 10**8 + 300_000, 1)
        load(url, folder, 4 * 10**8, 300_000, 1, 2 * SECONDS)
        after = metric(url, "process_resident_memory_bytes")
        print(f"the server's memory: {memory / 1e6:.0f} MB, and {after / 1e6:.0f} MB after 300,000 more visitors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--storage", help="an empty PostgreSQL database; by default a SQLite file is made")
    parser.add_argument("--workers", type=int, default=1, help="with several, only the rates are measured")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.storage or f"{scratch}/study.db", Path(scratch), given.workers, given.workers > 1)
