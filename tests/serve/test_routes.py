import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

import slopewise as sw

BULK = "/ofrep/v1/evaluate/flags"
NODE = """
import { OpenFeature } from "@openfeature/server-sdk";
import { OFREPProvider } from "@openfeature/ofrep-provider";
await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl: process.argv[2] }));
const ask = (flag, context) => OpenFeature.getClient().getNumberDetails(flag, -1, context);
const ann = { targetingKey: "ann" };
console.log(JSON.stringify([await ask("mug", ann), await ask("cup", ann), await ask("mug", {})]));
"""


@pytest.fixture
def shop(tmp_path):
    study = sw.Study("shop", sw.Arms([5, 6.99], payoff=[5, 6.99]), storage=tmp_path / "shop.db", seed=0)
    study.describe({"mug": {"allowed": [5]}, "tea/pot é": {"allowed": [6.99]}})
    return study


@pytest.fixture
def server(serve, shop, tmp_path):
    return serve(tmp_path / "shop.db", "--cors", "https://shop.example", "--open-flags")


def test_from_a_visit_to_the_report(server, shop):
    api.set_provider_and_wait(OFREPProvider(str(server.base_url)))
    ask, ann = api.get_client().get_float_details, EvaluationContext("ann")
    found = [ask(flag, -1.0, who) for flag, who in (("mug", ann), ("tea/pot é", ann), ("cup", ann), ("mug", None))]
    assert [(one.value, one.variant, one.reason, one.error_code and one.error_code.value) for one in found] == [
        (5.0, "5", "SPLIT", None),
        (6.99, "6.99", "SPLIT", None),
        (-1.0, None, "ERROR", "FLAG_NOT_FOUND"),
        (-1.0, None, "ERROR", "TARGETING_KEY_MISSING"),
    ]
    sale = {"episode": "mug", "visitor": "ann", "reward": 1, "id": "order 1"}
    assert server.post("/v1/outcomes", json=[sale, sale]).json() == {"stored": 1, "repeated": 1}
    assert [(arm["trials"], arm["total"]) for arm in server.get("/v1/episodes/mug").json()["arms"]] == [(1, 1), (0, 0)]
    assert "tea/pot é" in server.get("/").text
    for _ in range(600):
        if "slopewise_plans_total 2.0" in (metrics := server.get("/metrics").text):
            break
        time.sleep(0.1)
    assert 'slopewise_request_seconds_count{route="evaluate_flag",status="404"} 1.0' in metrics
    assert server.evaluate("mug", "bob").json()["metadata"]["period"] == time.strftime("%F", time.gmtime())
    shop["mug"].close()
    assert (server.evaluate("mug", "cy").json()["reason"], shop["mug"].counts.trials.sum()) == ("STATIC", 2)
    assert server.post("/v1/erasures", json={"visitor": "ann"}).json() == {"erased": 2}


def test_the_node_provider(server, tmp_path):
    if not (modules := os.environ.get("SLOPEWISE_NODE_MODULES")) or not shutil.which("node"):
        pytest.skip("set SLOPEWISE_NODE_MODULES to a node_modules with @openfeature/ofrep-provider and server-sdk")
    (tmp_path / "node_modules").symlink_to(Path(modules).resolve())
    (tmp_path / "ask.mjs").write_text(NODE)
    found = json.loads(subprocess.check_output(["node", tmp_path / "ask.mjs", str(server.base_url).rstrip("/")]))
    assert [(one["value"], one.get("errorCode")) for one in found] == [
        (5, None),
        (-1, "FLAG_NOT_FOUND"),
        (-1, "TARGETING_KEY_MISSING"),
    ]


def test_bulk_evaluation_starts_no_trial_unless_it_names_flags(server, shop):
    def bulk(visitor, headers=None, **context):
        return server.post(BULK, json={"context": {"targetingKey": visitor, **context}}, headers=headers)

    assert bulk("ann").json() == {"flags": []}
    bulk("ann", flags=["mug", "tea/pot é"])
    first = bulk("ann", {"Origin": "https://shop.example"})
    assert {flag["key"]: flag["value"] for flag in first.json()["flags"]} == {"mug": 5.0, "tea~2Fpot~20~C3~A9": 6.99}
    assert first.headers["Access-Control-Expose-Headers"] == "ETag"
    assert bulk("ann", {"If-None-Match": first.headers["ETag"]}).status_code == 304
    shop.describe({number: {} for number in range(30)})
    assert (bulk("bob").json(), len(bulk("ann").json()["flags"])) == ({"flags": []}, 2)
    assert [flag.get("errorCode") for flag in bulk("bob", flags=["7", "cup"]).json()["flags"]] == [
        None,
        "FLAG_NOT_FOUND",
    ]
    assert shop.history.trials.sum() == 3
    shop.retire_arm(5)
    assert [flag.get("errorCode") for flag in bulk("ann", flags=["mug", "7"]).json()["flags"]] == ["GENERAL", None]


def test_bad_requests_name_the_cause_and_change_nothing(server, shop, tmp_path):
    server.evaluate("mug", "ann")
    sale = {"episode": "mug", "visitor": "ann", "reward": 1}
    for path, body, status, cause in [
        (f"{BULK}/mug", b"{", 400, "PARSE_ERROR"),
        (f"{BULK}/mug", b"[" * 100_000, 400, "PARSE_ERROR"),
        (f"{BULK}/mug", {"context": {"targetingKey": 5}}, 400, "INVALID_CONTEXT"),
        (f"{BULK}/mug", {"context": {"targetingKey": "x" * 257}}, 400, "256 characters"),
        (f"{BULK}/%00", {"context": {"targetingKey": "x"}}, 404, "FLAG_NOT_FOUND"),
        (BULK, {"context": {"targetingKey": "x", "flags": ["mug"] * 101}}, 400, "100 items"),
        ("/v1/outcomes", b" " * 1_000_001, 413, "1,000,000 bytes"),
        ("/v1/outcomes", [sale, sale | {"visitor": "bob"}], 400, "'bob'"),
        ("/v1/outcomes", [sale, sale | {"reward": "1"}], 400, "1.reward"),
        ("/v1/outcomes", sale | {"episode": "mugs"}, 400, "Did you mean 'mug'"),
        ("/v1/outcomes", [sale] * 1001, 400, "1000 items"),
    ]:
        response = server.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
        assert (response.status_code, cause in response.text) == (status, True), response.text
    assert server.post("/v1/outcomes", json=sale, headers={"Authorization": ""}).status_code == 401
    assert (shop.history.trials.sum(), shop.history.totals.sum()) == (1, 0)
    checks = ["--checks", "not_a_server_error,status_code_conformance", "--max-examples", "25", "--seed", "0"]
    checks += ["--header", f"Authorization: {server.headers['Authorization']}", "--phases", "fuzzing"]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        str(server.base_url.join("/openapi.json")),
        *checks,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_tokens(serve, shop, tmp_path, run):
    assert "loopback only" in run("serve", tmp_path / "shop.db", "--host", "0.0.0.0", "--no-token", status=2)
    tokens = {"SLOPEWISE_EVALUATE_TOKEN": "secret-some", "SLOPEWISE_OUTCOME_TOKEN": "secret-more"}
    server = serve(tmp_path / "shop.db", SLOPEWISE_TOKEN="secret-all", **tokens)
    for token, statuses in {
        "": (401, 401, 401),
        "wrong": (401, 401, 401),
        "secret-some": (200, 403, 403),
        "secret-more": (200, 403, 200),
        "secret-all": (200, 200, 200),
    }.items():
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        assert server.evaluate("mug", "secret-ann", headers=headers).status_code == statuses[0]
        assert server.get("/metrics", headers=headers).status_code == statuses[1]
        assert server.post("/v1/outcomes", json=[], headers=headers).status_code == statuses[2]
    assert server.get("/metrics", auth=("", "secret-all")).status_code == server.get("/healthz").status_code == 200
    server.stop()
    assert "secret" not in server.log.read_text()


def test_without_a_token_other_sites_pages_are_kept_out(serve, shop, tmp_path):
    server = serve(tmp_path / "shop.db", "--no-token")
    asked = {}, {"Origin": "https://other.example"}, {"Host": "other.example"}
    assert [server.post("/v1/outcomes", json=[], headers=headers).status_code for headers in asked] == [200, 403, 403]
