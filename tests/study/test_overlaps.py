"""The same trials, met again under another period, grain or form."""

import polars as pl
import pytest

import slopewise as sw

COLUMNS = {"episode": "product", "arm": "arm", "trials": "visitors", "reward": "orders"}


def read(*rows, period="day", **options):
    frame = pl.DataFrame([row.split(",") for row in rows], ["day", "arm", "visitors", "orders"], orient="row")
    return sw.read_history(frame.with_columns(product=pl.lit("mug")), **COLUMNS, period=period, **options)


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", sw.Arms(names=["A", "B"]), storage=tmp_path / "s.db", seed=0)


def trials(study):
    return study.history.trials.sum()


def test_replacing_empties_no_row_that_was_only_late_or_skipped(study):
    study.import_history(read(*(f"2025-03-{day},{arm},100,5" for day in (10, 11) for arm in "AB")))
    study.import_history(read("2025-03-10,A,0,2", "2025-03-11,B,0,1"), replace=True)
    with pytest.warns(UserWarning, match="skipped"):
        skipping = read("2025-03-10,B,100,5", "2025-03-10,A,100,", "2025-03-11,A,100,5", missing="skip")
    study.import_history(skipping, replace=True)
    assert (trials(study), study.history.totals.sum()) == (400, 23)


def test_a_late_sale_in_totals_moves_no_trial(study):
    for day, (ours, sales) in enumerate([(100, 5), (200, 10), (200, 11)]):
        study.plan({"mug": 200}, batch=day)
        study.import_history(
            read(f",A,{ours},{sales}", f",B,{100 * day + 100},{9 * day + 9}", period=None), replace=True
        )
    periods = study.history.periods
    assert (periods.trials[:, 0].tolist(), periods.totals[:, 0].tolist()) == ([100, 100, 0], [5, 6, 0])


def test_a_day_that_was_recorded_under_its_date_is_not_imported_again(study):
    study.episode("mug").record("A", 5, trials=100, batch="2025-03-10")
    assert study.import_history(read("2025-03-10,A,100,5")).already == 1
    study["mug"].allocate(10)
    study["mug"].record("A", 5, trials=100, batch="2025-03-11")
    with pytest.raises(sw.InputError, match="trials of that time already"):
        study.import_history(read("2025-03-11,A,100,5"))


@pytest.mark.parametrize(
    ("day", "period"),
    [
        ("2025-03-11T00:00:00Z", "day"),
        ("2025-03-11 09:00", "day"),
        ("2025-03-11", "day:month"),
        ("2025-03-11", "day:week"),
    ],
)
def test_a_day_at_another_grain_is_refused(study, day, period):
    study.import_history(read("2025-03-11,A,100,5"))
    with pytest.raises(sw.InputError, match="trials of that time already"):
        study.import_history(read(f"{day},A,100,5", period=period))
    assert trials(study) == 100


@pytest.mark.parametrize(
    "batch", [20250310, "10/03/2025 00:00", "Monday, March 10, 2025", "10th March 2025", "2025_03_10"]
)
def test_a_date_in_another_spelling_is_refused(study, batch):
    with pytest.raises(sw.InputError, match="looks like a date"):
        study.import_history(read(",A,100,5", period=None), batch=batch)
    with pytest.raises(sw.InputError, match="looks like a date"):
        study.episode("mug").record("A", 1, batch=batch)


def test_a_batch_name_does_not_overwrite_a_day(study):
    study.import_history(read("2025-03-10,A,100,5"), batch="am")
    with pytest.raises(sw.InputError, match="the study has 5 from 100"):
        study.import_history(read("2025-03-10,A,120,6"), batch="pm")


def test_older_running_totals_are_left_out_when_called_stale(study):
    study.import_history(read("2025-03-12,A,300,9", "2025-03-13,A,400,12", cumulative=True))
    account = study.import_history(read("2025-03-10,A,100,3", "2025-03-11,A,200,6", cumulative=True), stale=True)
    assert (trials(study), sum(account.left_out.values())) == (400, 2)


def test_new_arms_keep_their_payoffs_and_a_pooled_list_is_no_new_episodes(tmp_path):
    study = sw.Study("s", sw.Arms([1, 2, 3]), storage=tmp_path / "s.db")
    study.episode("mug", payoff={1: 5, 2: 6, 3: 7})
    assert study.episode("mug", arms=sw.Arms([1, 2, 3])).arms.payoff.tolist() == [5, 6, 7]
    rows = {"product": ["gum", "gum", "ham", "ham"], "arm": [0.4, 0.8, 10, 20], "visitors": 90, "orders": 9}
    pooled = sw.Study("t", sw.read_history(pl.DataFrame(rows), **COLUMNS).arms, storage=tmp_path / "s.db")
    with pytest.raises(sw.InputError, match="give 'new gum' `arms`"):
        pooled.plan({"new gum": 100})


def test_a_product_may_be_called_total_and_a_launch_may_ramp_up(tmp_path):
    rows = {"product": ["Mint Total", "Fresh", "Total: all"], "arm": "A", "visitors": 90, "orders": 9}
    assert sw.read_history(pl.DataFrame(rows), **COLUMNS, totals="skip").episodes == ("Mint Total", "Fresh")
    ramp = [
        f"{day},{arm},{n},{day}"
        for arm, own in (("A", (60, 90, 100)), ("B", (50, 80, 95)))
        for day, n in enumerate(own)
    ]
    assert read(*ramp).trials.sum() == 475
    (path := tmp_path / "log.csv").write_text("product,arm,won\nm,10%,yes\nm,control,no\n\nm,control,yes\nm,10%,no\n")
    assert sw.read_history(path, episode="product", arm="arm", reward="won", labels=True).trials.sum() == 4


def test_a_file_that_was_pasted_in_twice_is_refused():
    rows = ["2025-03-10,A,100,5", "2025-03-10,B,90,7"] * 2
    with pytest.raises(sw.InputError, match="every row is repeated"):
        read(*rows)
    assert read(*rows, add_up=True).trials.sum() == 380


def test_the_account_shows_a_refund(study):
    study.import_history(read("2025-03-10,A,100,5"))
    assert "by -2 in all." in study.import_history(read("2025-03-10,A,100,3"), replace=True, dry_run=True).text()
