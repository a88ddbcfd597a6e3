"""The server among real clients, proxies and faults."""

import asyncio
import contextlib
import json
import logging
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import time
from functools import partial
from pathlib import Path

import httpx
import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.serve import protocol
from slopewise.serve.running import Unrepeated
from slopewise.study.flags import flag_key, name_in

FLAGS = "/ofrep/v1/evaluate/flags"
WEB = """
import { OpenFeature } from "@openfeature/web-sdk";
import { OFREPWebProvider } from "@openfeature/ofrep-web-provider";
const kept = new Map(), found = [];
globalThis.localStorage = { getItem: k => kept.get(k) ?? null,
  setItem: (k, v) => kept.set(k, v), removeItem: k => kept.delete(k) };
for (const flag of ["mug", "mug~20~232"]) {  // two pages, one after the other
  const provider = new OFREPWebProvider({ baseUrl: process.argv[2], cacheMode: "disabled" });
  await OpenFeature.setProviderAndWait(provider, { targetingKey: "ann", flags: [flag] });
  found.push(OpenFeature.getClient().getNumberValue(flag, -1));
  await OpenFeature.clearProviders();
}
console.log(JSON.stringify(found));
"""


@pytest.fixture
def shop(tmp_path):
    study = sw.Study("shop", sw.Arms([5, 7, 9]), storage=tmp_path / "shop.db", seed=0)
    study.describe({"mug": {"allowed": [5]}, "mug #2": {"allowed": [9]}})
    return study


def until(holds, seconds=120):
    end = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < end
        time.sleep(0.1)


@given(st.text(min_size=1).filter(str.isprintable))
def test_a_flags_key_is_plain_and_leads_back_to_its_name(name):
    assert name_in(key := flag_key(name)) == name
    assert re.fullmatch(r"(?!\.+$)[\w.~-]+", key, re.ASCII)


def test_a_repeated_line_is_logged_once():
    lines, limit = ["down"] * 5 + ["up"], Unrepeated()
    assert [line for line in lines if limit.filter(logging.makeLogRecord({"msg": line}))] == ["down", "up"]


def test_limits_tokens_and_waits(serve, shop, tmp_path, run):
    server = serve(tmp_path / "shop.db", "--cors", "https://shop.example/", "--floats")
    assert (tmp_path / "shop.db.token").stat().st_mode & 0o077 == 0
    refused = server.post("/v1/erasures", json={"visitor": "1"}, headers={"Authorization": ""})
    assert (refused.status_code, refused.headers.get_list("WWW-Authenticate")[0][:5]) == (401, "Basic")
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "Origin": "https://shop.example"}
    assert server.evaluate("mug", "ann", headers={"Authorization": ""}).status_code == 401
    assert '"value":5.0' in server.evaluate("mug", "ann", headers=offer).text
    assert server.post(f"{FLAGS}/mug", json={"context": {"targetingKey": "ann", "flags": 3}}).status_code == 200
    assert server.get("/healthz", headers={"X-Filler": "a" * 40_000}).status_code == 431
    until(
        lambda: server.get("/readyz").status_code == 200 and "slopewise_plans_total 2.0" in server.get("/metrics").text
    )
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", timeout=60, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert (server.evaluate("mug", "ann").status_code, server.evaluate("mug", "bob").status_code) == (200, 503)
        with pytest.raises(httpx.TimeoutException):
            server.evaluate("mug", "cy", timeout=0.1)
        time.sleep(0.1)
    server.evaluate("mug", "dee")
    assert shop.history.trials.sum() == 2
    metrics = dict(line.rsplit(" ", 1) for line in server.get("/metrics").text.splitlines())
    assert float(metrics["slopewise_lock_wait_seconds_sum"]) > 0.7
    assert (float(metrics["slopewise_plan_age_seconds"]) >= 0, metrics["slopewise_plan_failures_total"]) == (
        True,
        "0.0",
    )
    run("study", "backup", tmp_path / "shop.db", "copy.db")
    copy = sw.Study("shop", storage="copy.db")
    assert (copy["mug"].assign("ann"), copy.history.trials.sum()) == (5, 2)
    assert "exists" in run("study", "backup", tmp_path / "shop.db", "copy.db", status=2)
    hashed = sqlite3.connect("copy.db").execute("SELECT visitor FROM slopewise_assignments ORDER BY made").fetchone()[0]
    server.post("/v1/erasures", json={"visitor": "ann"})
    assert [path.name for path in tmp_path.glob("shop.db*") if hashed in path.read_bytes()] == []


def test_an_episode_is_managed_over_http(serve, shop, tmp_path):
    server, path = serve(tmp_path / "shop.db", "--workers", "2"), "/v1/episodes/tea~20pot"
    settings = {"episode": "tea pot", "arms": [4.5, 6], "control": 6, "payoff": {"4.5": 1, "6": 2}}
    made = server.post("/v1/episodes", json=settings | {"limits": {"returns": {"high": 0.1}}})
    assert (made.status_code, made.json()["flag"], made.json()["type"]) == (201, "tea~20pot", "float")
    assert [server.post("/v1/episodes", json=settings).status_code, server.patch(path + "s", json={}).status_code] == [
        409,
        404,
    ]
    assert "would have a payoff" in server.post("/v1/episodes", json={"episode": "bare", "payoff": {}}).text
    assert "not on offer" in server.patch("/v1/episodes/mug", json={"state": "closed", "keep": 9}).text
    assert "give 8 a `payoff`" in server.patch(path, json={"arms": [4.5, 6, 8]}).text
    assert server.patch(path, json={"arms": [4.5, 6, 8], "payoff": {"8": 3}}).json()["payoff"] == {
        "4.5": 1,
        "6": 2,
        "8": 3,
    }
    assert "unknown arm 9" in server.patch(path, json={"control": 9}).text

    def shown(visitor):
        found = server.evaluate("tea~20pot", visitor).json()
        return found["value"], found["metadata"]["counted"]

    assert shown("ann")[1]
    sale = {"episode": "tea~20pot", "visitor": "ann", "reward": 1, "metrics": {"returns": 0}}
    assert server.post("/v1/outcomes", json=sale).json()["stored"] == 1
    server.patch(path, json={"state": "paused"})
    assert (shown("bob"), server.get("/v1/episodes").json()["episodes"][-1]["state"]) == ((6, False), "paused")
    server.patch(path, json={"state": "open"})
    assert shown("bob")[1]
    assert server.patch(path, json={"state": "closed", "keep": 4.5}).status_code == 200
    assert shown("bob") == shown("cy") == (4.5, False)
    assert server.post("/v1/outcomes", json=sale | {"visitor": "bob"}).json() == {
        "stored": 0,
        "repeated": 0,
        "left_out": 1,
    }
    told = server.get(path).json()
    assert ("4.5 is kept" in told["verdict"], told["state"], told["keep"]) == (True, "closed", 4.5)
    assert {"/v1/episodes", "/readyz"} <= server.get("/openapi.json").json()["paths"].keys()


def test_only_sales_of_the_assigned_arm_count_and_erasure_is_whole(storage):
    study = sw.Study("s", sw.Arms([5, 7]), storage=storage, seed=0)
    mug = study.episode("mug", control=7)
    for visitor in ("ann", "bob", "cy"):
        mug.assign(visitor)
    with pytest.raises(sw.InputError, match="from integer into float"):
        study.add_arm(6.5)
    assert mug.credit("cy", 1, id="order")
    assert (study.erase("cy"), mug.assign("dee") in (5, 7), mug.credit("dee", 1, id="order")) == (1, True, True)
    mug.close()
    mug.assign("ann")
    assert (mug.credit("ann", 1, id="late"), mug.credit("bob", 1)) == (False, True)
    study.describe({"mug": {"open": True}})
    assert (mug.assign("ann") in (5, 7), mug.credit("ann", 1, id="late"), mug.credit("ann", 1)) == (True, False, True)
    assert (
        study.service.visitors().expire(3600),
        study.service.visitors().expire(1e-6),
        study.history.trials.sum(),
    ) == (0, 3, 4)


def test_the_web_provider_on_a_second_page(serve, shop, tmp_path):
    if not (modules := os.environ.get("SLOPEWISE_NODE_MODULES")) or not shutil.which("node"):
        pytest.skip("set SLOPEWISE_NODE_MODULES to a node_modules with @openfeature/ofrep-web-provider and web-sdk")
    (tmp_path / "node_modules").symlink_to(Path(modules).resolve())
    (tmp_path / "ask.mjs").write_text(WEB)
    url = str(serve(tmp_path / "shop.db", "--open-flags").base_url).rstrip("/")
    assert json.loads(subprocess.check_output(["node", tmp_path / "ask.mjs", url], timeout=60)) == [5, 9]
    assert shop.history.trials.sum() == 2


def test_behind_the_nginx_example(serve, shop, tmp_path, examples):
    if not (nginx := shutil.which("nginx")):
        pytest.skip("nginx is not installed")
    server = serve(tmp_path / "shop.db", SLOPEWISE_EVALUATE_TOKEN="flags")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site = (examples.parent / "deploy/nginx.conf").read_text().replace(":8000", f":{server.base_url.port}")
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = site.replace("listen 80", f"listen 127.0.0.1:{port}")
    (tmp_path / "n.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ {folders} {site} }}"
    )
    with subprocess.Popen([nginx, "-e", tmp_path / "n.log", "-c", tmp_path / "n.conf"]) as proxy:
        try:
            until((tmp_path / "pid").exists, 10)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                body = {"context": {"targetingKey": "ann"}}
                assert client.post(f"{FLAGS}/mug", json=body).status_code == 401
                assert (
                    client.post(f"{FLAGS}/mug~20~232", json=body, headers={"X-API-Key": "flags"}).json()["value"] == 9
                )
                assert client.post("/v1/erasures", json={"visitor": "ann"}).status_code == 404
        finally:
            proxy.terminate()


@pytest.mark.parametrize(
    "sent", [b"", b"\r\n\r\n", b"GET /healthz HTTP/1.1\r\n", b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
)
def test_a_request_that_never_ends_is_dropped(sent, monkeypatch):
    monkeypatch.setattr(protocol, "REQUEST_SECONDS", 0.05)

    async def app(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            pass

    async def what_comes_back():
        config = uvicorn.Config(app, lifespan="off", log_config=None)
        make = partial(protocol.Limited, config, uvicorn.server.ServerState(), {})
        async with await asyncio.get_running_loop().create_server(make, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(sent)
            try:
                return await asyncio.wait_for(reader.read(), 10)
            finally:
                writer.close()

    assert asyncio.run(what_comes_back()) == b""
