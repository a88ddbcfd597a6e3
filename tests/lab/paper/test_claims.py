import json
from pathlib import Path


def is_image(path):
    return Path(path).read_bytes().startswith(b"\x89PNG")


def test_reproduce_reports_claims_that_fail(run):
    claims = json.loads(run("reproduce", "all", "--quick", "--out", "paper", "--json"))["claims"]
    assert {claim["held"] for claim in claims} == {True, False}
    for figure, panels in {"fig1": "ab", "fig3": "abc", "fig4": "abc", "fig5": "abcdef", "fig6": "abcd"}.items():
        assert is_image(f"paper/{figure}.png")
        assert all(len(Path(f"paper/{figure}-{panel}.csv").read_text("utf-8").splitlines()) > 5 for panel in panels)
