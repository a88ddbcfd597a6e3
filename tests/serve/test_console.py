"""The console, in a browser and against a real server."""

import csv
import html
import re
from pathlib import Path

import httpx
import pytest
import xlsxwriter
from browsing import check_page, press, rows_under
from helpers import shop

import slopewise as sw

TOKENS = {"SLOPEWISE_TOKEN": "main", "SLOPEWISE_EVALUATE_TOKEN": "flags", "SLOPEWISE_OUTCOME_TOKEN": "outcomes"}


def sign_in(page, token="main", user="Analyst"):
    page.get_by_label("Your name").fill(user)
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def judged(page):
    while "being worked out" in page.inner_text("main"):
        page.wait_for_timeout(300)
        page.reload()


def test_signing_in_and_out(serve, page, storage):
    shop(storage)
    url = str(serve(storage, **TOKENS).base_url)
    page.goto(f"{url}/test?name=mug~20~232")
    check_page(page)
    for wrong in ("flags", "outcomes", "nonsense"):
        sign_in(page, wrong)
        assert "not the server's main token" in page.inner_text("[role=alert]")
    sign_in(page)
    assert page.inner_text("h1") == "mug #2 open"
    ((name, value, hidden),) = [(one["name"], one["value"], one["httpOnly"]) for one in page.context.cookies()]
    assert (hidden, page.evaluate("document.cookie")) == (True, "")
    with httpx.Client(base_url=url, cookies={name: value}, trust_env=False, timeout=120) as copied:
        assert [copied.get(path).status_code for path in ("/changes", "/v1/episodes")] == [200, 401]
        press(page, "Sign out")
        assert copied.get("/changes").status_code == 401
    assert page.inner_text("h1") == "Sign in to slopewise"


def test_only_its_own_forms_and_the_main_token_change_anything(serve, tmp_path):
    study, server = shop(tmp_path / "s.db"), serve(tmp_path / "s.db", **TOKENS)
    pages = ["/", "/test?name=Crème", "/close?name=Crème", "/new", "/upload", "/changes", "/audit.csv", "/splits.csv"]
    for token, status in (("", 401), ("flags", 403), ("outcomes", 403), ("main", 200)):
        answers = [server.get(path, headers={"X-API-Key": token}) for path in (*pages, "/report.html")]
        assert {answer.status_code for answer in answers} == {status}
    signed = server.post("/sign-in", data={"user": "A", "token": "main", "next": "//elsewhere.example"})
    assert signed.headers["location"] == "./"
    proof = re.search(r'name="proof" value="(\w+)"', (form := server.get("/test?name=Crème")).text)[1]
    assert "frame-ancestors 'none'" in form.headers["content-security-policy"]
    for given, site, status in (("", "same-origin", 403), ("é", "none", 403), (proof, "same-site", 403)):
        sent = server.post("/test?name=Crème", data={"do": "pause", "proof": given}, headers={"Sec-Fetch-Site": site})
        assert (sent.status_code, len(study.open_episodes)) == (status, 2)
    assert server.post("/test?name=Crème", data={"do": "pause", "proof": proof}).status_code == 303
    assert (study.open_episodes, server.get("/test?name=nothing").status_code) == (("mug #2",), 404)
    large = {"data": {"kind": "results", "proof": proof}, "files": {"file": ("a.csv", b"x" * 51_000_000)}}
    assert "over 50 MB" in server.post("/upload", **large).text


def test_search_sort_and_paging(serve, page, tmp_path):
    shop(tmp_path / "s.db", 120)
    page.goto(str(serve(tmp_path / "s.db", "--no-token").base_url))
    judged(page)
    names = page.locator("#tests tbody th")
    press(page, "Test", "link")
    press(page, "Next", "link")
    assert (names.count(), names.first.inner_text()) == (50, "toys-48")
    press(page, "All on one page, to print", "link")
    assert names.count() == 122
    for typed, found in ((" CREME ", ["Crème"]), ("zzz", [])):
        page.get_by_label("Find a test").fill(typed)
        press(page, "Search")
        assert (names.all_inner_texts(), page.inner_text("[role=status]")) == (
            found,
            "1 match." if found else "No match.",
        )
    page.go_back()
    assert (page.get_by_label("Find a test").input_value(), names.all_inner_texts()) == (" CREME ", ["Crème"])
    press(page, "Crème", "link")
    press(page, "Pause")
    assert "The test is paused" in page.inner_text(".lead")


def test_an_analysts_day_in_the_demo(serve, page, tmp_path):
    server = serve("--demo", NUMBA_CACHE_DIR=str(tmp_path / "kernels"))
    token, folder = (server.process.stdout.readline().split()[-1] for _ in range(2))
    server.headers["X-API-Key"] = token
    page.goto(str(server.base_url))
    sign_in(page, token)
    judged(page)
    assert re.search(r"Results as of .* \d+ seconds? ago", page.inner_text("main"))
    assert rows_under(page, "Needs a decision today")[0][:2] == ["Kettle", "Check the split"]
    check_page(page)

    press(page, "Kettle", "link")
    check_page(page)
    press(page, "Leave those days out")
    assert "does not match" not in page.inner_text(".lead")
    press(page, "Pause")
    assert server.evaluate("Kettle", "ann").json()["reason"] == "STATIC"
    press(page, "Resume")
    press(page, "Close the test…", "link")
    check_page(page)
    (price := page.get_by_role("radio").first).check()
    kept = price.get_attribute("value")
    press(page, "Close the test")
    assert page.inner_text(".lead") == f"The test is closed, and price {kept} is kept."
    assert server.evaluate("Kettle", "bob").json()["variant"] == kept
    changes = [(who, what.split()[0]) for _, who, what in rows_under(page, "Who changed what")]
    assert changes[:4] == [("Analyst", what) for what in ("Closed", "Resumed", "Paused", "Left")]
    press(page, "Programme", "link")
    assert ["Kettle", "Closed", f"price {kept}"] in [row[:3] for row in rows_under(page, "Every test")]

    press(page, "New test", "link")
    page.get_by_label("Name").fill("Vase")
    for row, (price, payoff) in enumerate([("19,99", "10"), ("24.99", "")], 1):
        page.get_by_label(f"Price {row}").fill(price)
        page.get_by_label(f"Payoff {row}").fill(payoff)
        page.get_by_label(f"Guess {row}").fill("5")
    page.get_by_label("Control 1").check()
    press(page, "Create the test")
    assert page.inner_text("[role=alert]") == "Give every option a payoff, or none."
    page.get_by_label("Payoff 2").fill("15")
    press(page, "Forecast")
    assert "You can expect to stop after" in page.inner_text(".lead")
    assert server.evaluate("Vase", "ann").status_code == 404
    check_page(page)
    press(page, "Create the test")
    assert [row[0] for row in rows_under(page, "The present split")] == ["19.99 control", "24.99"]

    def upload(kind, name):
        press(page, "Upload", "link")
        page.get_by_label(kind).check()
        page.set_input_files("[type=file]", Path(folder, name))
        check_page(page)
        press(page, "Check the file")
        return page.inner_text(".lead")

    for _ in range(2):  # checking stores nothing
        assert upload("Results", "results.csv") == "Of 95 rows: 95 new, 0 already there, 0 corrected."
    check_page(page)
    press(page, "Confirm and store")
    assert page.inner_text("h1") == "results.csv is stored"
    assert upload("Results", "results.csv") == "Of 95 rows: 0 new, 95 already there, 0 corrected."
    assert upload("Products to plan", "products.csv") == "Of 1 product: 1 new, 0 already there, 0 changed."
    press(page, "Confirm and store")
    press(page, "Changes", "link")
    check_page(page)

    def download(link):
        press(page, "Programme", "link")
        with page.expect_download() as started:
            page.get_by_role("link", name=link).click()
        return list(csv.DictReader(started.value.path().read_text("utf-8-sig").splitlines()))

    assert sum(int(row["trials"]) for row in download("The splits") if row["episode"] == "Bird bath") == 400
    assert ("Kettle", "Analyst", "Paused") in [
        (r["episode"], r["user"], r["change"]) for r in download("The audit export")
    ]
    server.stop()
    assert not Path(folder).exists()
    assert list((tmp_path / "kernels").rglob("*.nbi")) == []  # all this compiled nothing


@pytest.mark.parametrize("name", ["../../up.csv", "", "résultats <b>.csv"])
def test_a_sheet_with_other_headings_is_read_once_they_are_chosen(name, serve, tmp_path):
    study, server = shop(tmp_path / "s.db"), serve(tmp_path / "s.db")
    sheet = "Weekly export\n\nWare;Rabatt;Besuche;Käufe\n" + "Crème;10;1.200;7\n" + "Crème;0;30;1\n" * 200_000
    first = server.post("/upload", data={"kind": "results"}, files={"file": (name, sheet.encode())})
    assert (first.status_code, "<b>" in first.text) == (400, False)
    if name:
        form = {"kind": "results", "upload": re.search(r'name="upload" value="(\w+)"', first.text)[1], "do": "store"}
        form |= {"episode": "Ware", "arm": "Rabatt", "trials": "Besuche", "reward": "Käufe", "decimal": ","}
        assert '<option value="Käufe">' in first.text
        assert [server.post("/upload", data=form).status_code for _ in range(2)] == [200, 400]
    assert study.history.trials.sum() == 6_001_200 * bool(name)


def test_an_uploaded_plan_has_the_servers_safeguards_and_a_holdout_needs_a_control(serve, tmp_path):
    shop(tmp_path / "s.db")
    server = serve(tmp_path / "s.db", "--min-share", "0.2", "--holdout", "0.3", "--max-loss", "0.1")
    first = server.post("/upload", data={"kind": "products"}, files={"file": ("p.csv", b"product,control\njug,0\n")})
    form = {"kind": "products", "upload": re.search(r'name="upload" value="(\w+)"', first.text)[1], "do": "store"}
    assert server.post("/upload", data=form | {"episode": "product", "control": "control"}).status_code == 200
    jug = server.patch("/v1/episodes/jug", json={}).json()
    assert (jug["min_share"], jug["holdout"], jug["max_loss"]) == (0.2, 0.3, 0.1)
    refused = server.post("/new", data={"name": "cup", "arm": ["0", "10"], "holdout": "25", "do": "create"})
    assert "holdout needs a control" in refused.text
    closing = [server.post("/test?name=jug", data={"do": "close", "keep": arm}).status_code for arm in ("10", "20")]
    assert (closing, server.patch("/v1/episodes/jug", json={}).json()["keep"]) == ([303, 409], 10)


def test_a_product_with_no_visitors_is_left_out_of_an_uploaded_plan(serve, tmp_path):
    study = shop(tmp_path / "s.db")
    study.episode("Crème", paused=True)
    server = serve(tmp_path / "s.db")
    sheet = "product,visitors\njug,100\ncup,0\nCrème,0\n".encode()
    first = server.post("/upload", data={"kind": "products"}, files={"file": ("p.csv", sheet)})
    assert first.status_code == 200
    form = {"kind": "products", "upload": re.search(r'name="upload" value="(\w+)"', first.text)[1], "do": "store"}
    account = html.unescape(server.post("/upload", data=form | {"episode": "product", "trials": "visitors"}).text)
    assert "1 new, 1 already there, 0 changed, 1 left out (no visitors expected)." in account
    assert "Left out, as no visitors are expected: 'cup'." in account
    assert "cup" not in study
    assert [sum(split.values()) for name, _, split in study.splits() if name == "jug"] == [100]


def test_what_is_stored_is_what_was_shown(serve, page, tmp_path):
    study = shop(tmp_path / "s.db")
    study.describe({"Crème": {"features": {"category": "food"}, "limits": {"returns": sw.Limit(high=0.1)}}})
    url = str(serve(tmp_path / "s.db", "--no-token").base_url)

    def upload(kind, name, content):
        page.goto(f"{url}/upload")
        page.check(f"[value={kind}]")
        page.set_input_files("[type=file]", {"name": name, "mimeType": "", "buffer": content})
        with page.expect_navigation():
            page.click("main button")
        return page.inner_text("main")

    assert "empty" in upload("results", "none.csv", b"")
    with xlsxwriter.Workbook(book := tmp_path / "two.xlsx") as sheets:
        sheets.add_worksheet("Notes").write_row(0, 0, ["From the shop"])
        data = sheets.add_worksheet("Data")
        data.write_row(0, 0, ["product", "discount", "day", "visitors", "orders", "Returns", "Category"])
        data.write_row(1, 0, ["Crème", 10, "2062-12-30", 100, 4, 1, "food"])
    shown = upload("results", "two.xlsx", book.read_bytes())
    assert ("2062-12-30 has not come yet" in shown, "'returns'" in shown, "Not read" in shown) == (True, True, False)
    assert "Crème: Changed control from 0 to 10." in upload("products", "p.csv", "product,control\nCrème,10".encode())
    page.fill("[name=holdout]", "20")
    press(page, "Confirm and store")
    assert ("Nothing is stored yet" in page.inner_text("main"), study["Crème"].control) == (True, 0)
    press(page, "Confirm and store")
    assert study["Crème"].control == 10
    assert "to 0.2" in " ".join(change.what for change in study.changes("Crème"))
    study.plan({"Crème": 100}, batch="2099-01-01")
    page.goto(f"{url}/test?name=Crème")
    assert {"The present split", "The split from 2099-01-01"} <= set(page.locator("h2").all_inner_texts())
    splits = page.request.get(f"{url}/splits.csv").text()
    assert len({row[1] for row in csv.reader(splits.splitlines()) if row[0] == "Crème"}) == 2
