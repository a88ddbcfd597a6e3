import itertools
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from helpers import PRICES

import slopewise as sw
from slopewise.study import Credit, Visit


def test_a_kill_under_load_loses_nothing_that_was_acknowledged(serve, storage):
    study, arms, sold = sw.Study("s", PRICES, storage=storage), {}, []
    mug = study.episode("mug")
    servers = [serve(storage, "--period", "1s") for _ in range(1 + storage.startswith("postgres"))]

    def shop(thread):
        try:
            for number in itertools.count():  # every visitor is sent by two threads, to two servers if there are
                server, visitor = servers[thread % len(servers)], f"{thread // 2} {number}"
                while (answer := server.evaluate("mug", visitor)).status_code == 503:  # it is then not counted
                    pass
                arm = answer.json()["value"]
                assert arms.setdefault(visitor, arm) == arm
                sale = {"episode": "mug", "visitor": visitor, "reward": 1, "id": visitor}
                server.post("/v1/outcomes", json=sale).raise_for_status()
                sold.append(visitor)
        except httpx.TransportError:
            return

    with ThreadPoolExecutor(8) as pool:
        shoppers = [pool.submit(shop, thread) for thread in range(8)]
        while len(sold) < 300 and not any(shopper.done() for shopper in shoppers):
            time.sleep(0.01)
        for server in servers:
            server.process.kill()
    assert [shopper.result() for shopper in shoppers] == [None] * 8
    stored = study.service.visitors().look_up([Visit("mug", visitor) for visitor in arms])
    assert [PRICES.names[answer.arm] for answer in stored] == list(arms.values())
    again = study.service.visitors().credit([Credit("mug", visitor, 1, visitor) for visitor in sold], None)
    assert not any(fate.is_new for fate in again)
    assert 0 <= mug.counts.trials.sum() - len(arms) <= 8
    assert 0 <= mug.counts.totals.sum() - len(set(sold)) <= 8


def test_a_database_that_is_down_gives_503_until_it_is_back(serve, postgres):
    url = postgres().replace("tester@", "tester:secret@")
    sw.Study("s", PRICES, storage=url).episode("mug")
    server = serve(url)
    arm = server.evaluate("mug", "ann").json()["value"]
    with postgres.down():
        assert server.evaluate("mug", "ann").status_code == server.post("/v1/outcomes", json=[]).status_code == 503
    assert server.evaluate("mug", "ann").json()["value"] == arm
    assert "secret" not in server.log.read_text()


def test_sigterm_finishes_a_request_in_flight(serve, tmp_path):
    mug = sw.Study("s", PRICES, storage=tmp_path / "s.db").episode("mug")
    server, body = serve(tmp_path / "s.db", "--open-flags"), b'{"context": {"targetingKey": "ann"}}'
    head = b"POST /ofrep/v1/evaluate/flags/mug HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=60) as client:
        client.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
        assert b"100 Continue" in client.recv(1000)
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        client.sendall(body)
        assert b"200 OK" in client.recv(1000)
    server.process.communicate(timeout=60)
    assert (mug.counts.trials.sum(), "Traceback" in server.log.read_text()) == (1, False)
