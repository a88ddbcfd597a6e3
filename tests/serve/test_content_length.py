"""A form has to state its length as a decimal number."""

import socket

import pytest
from helpers import PRICES

import slopewise as sw

PAUSE = b"do=pause"


@pytest.fixture
def study(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.episode("mug")
    return study


@pytest.fixture
def server(serve, study, tmp_path):
    return serve(tmp_path / "s.db", "--no-token")


def status_of_pausing(server, length):
    """Send the form that pauses a test over a bare socket, since httpx will not send a wrong Content-Length."""
    head = [
        "POST /test?name=mug HTTP/1.1",
        "Host: localhost",
        "Content-Type: application/x-www-form-urlencoded",
        f"Content-Length: {length}",
    ]
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=60) as client:
        client.sendall("\r\n".join(head).encode("latin-1") + b"\r\n\r\n" + PAUSE)
        with client.makefile("rb") as answer:
            return int(answer.readline().split()[1])


def test_a_content_length_that_is_not_decimal_is_refused(server, study):
    for length in ("eight", "0x8", "8.0", "-8", "+8", "\N{SUPERSCRIPT TWO}", ""):
        assert status_of_pausing(server, length) == 400, length
    assert study.open_episodes == ("mug",)

    assert status_of_pausing(server, len(PAUSE)) == 303
    assert study.open_episodes == ()


def test_a_form_without_a_content_length_is_refused(server, study):
    chunks = iter([PAUSE])
    answer = server.post(
        "/test?name=mug", content=chunks, headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert answer.status_code == 413
    assert "must state its length" in answer.text
    assert study.open_episodes == ("mug",)
