"""One table of counts and one of plans, in place of three copies of each; and episodes' settings as columns.

A period's counts were stored whole, and beside them the share of each file and named record. What those do not
account for becomes the source "served" or "credited", as far as the stored assignments show it, and else "recorded".
"""

import json
import math
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

START = "(start)"
KEPT = 40  # planned periods that the split alarm watches
PROMISING, PASSED_OVER, WITHDRAWN = 1, 4, 9  # reasons for an arm's trials
SPLIT = 1  # a design
MOST_WHOLE = 200  # arms in a plan that has a row for each
AT_A_TIME = 200  # episodes
Cell = tuple[int, float, float | None]  # trials, total and scatter
Rows = dict[str, list[dict[str, Any]]]  # by table

NEW_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["min_share", "max_share", "patience", "next_check"], sa.Double),
    **{"version": sa.BigInteger, "decisions": sa.BigInteger, "paused": sa.Boolean, "switchback": sa.Boolean},
    **{"open_period": sa.Text, "pending": sa.LargeBinary},
}
NEW_OPTIONAL_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["allowed", "features", "aim", "limits", "split", "decision", "traffic"], sa.Text),
    **{"payoff": sa.LargeBinary, "control": sa.Integer, "kept": sa.Integer},
    **{"min_days": sa.BigInteger, "holdout": sa.Double, "max_loss": sa.Double, "unconfirmed": sa.Text},
}


def upgrade() -> None:
    connection = op.get_bind()
    old = {name: _set_aside(name) for name in ("periods", "plans")}
    tables = _create_tables()
    added = NEW_COLUMNS | NEW_OPTIONAL_COLUMNS
    for name, kind in added.items():
        op.add_column("slopewise_episodes", sa.Column(name, kind))
    op.add_column("slopewise_assignments", sa.Column("earlier", sa.Text))
    for name in ("edits", "arrivals"):
        op.add_column("slopewise_studies", sa.Column(name, sa.BigInteger))
    episodes = sa.table("slopewise_episodes", sa.column("id"), *(sa.column(*column) for column in added.items()))
    statements: dict[str, sa.Executable] = {name: table.insert() for name, table in tables.items()}
    statements["episodes"] = episodes.update().where(episodes.c.id == sa.bindparam("row"))
    statements["winners"] = sa.text("UPDATE slopewise_winners SET occasion = :occasion WHERE episode = :row")

    for study in connection.execute(sa.text("SELECT id, arms, space, retired FROM slopewise_studies")).all():
        converter = _Converter(connection, study, old)
        for rows in converter.converted():
            for name, values in rows.items():
                connection.execute(statements[name], values)
        counters = {"id": study.id, "arrivals": converter.most_periods}
        connection.execute(
            sa.text("UPDATE slopewise_studies SET edits = 0, arrivals = :arrivals WHERE id = :id"), counters
        )

    for name in (*old.values(), "slopewise_sources"):
        op.drop_table(name)
    connection.execute(sa.text("DELETE FROM slopewise_fits"))
    with op.batch_alter_table("slopewise_episodes") as table:
        for name in NEW_COLUMNS:
            table.alter_column(name, nullable=False)
        for name in ("progress", "traits", "counts", "folded"):
            table.drop_column(name)
    with op.batch_alter_table("slopewise_studies") as table:
        for name in ("edits", "arrivals"):
            table.alter_column(name, nullable=False)


def _set_aside(name: str) -> str:
    """Copy a table whose name a new one takes, and return the copy's. Renaming would leave its keys' names taken."""
    op.execute(f"CREATE TABLE slopewise_old_{name} AS SELECT * FROM slopewise_{name}")
    op.create_index(f"slopewise_old_{name}_by_episode", f"slopewise_old_{name}", ["episode"])
    op.drop_table(f"slopewise_{name}")
    return f"slopewise_old_{name}"


def _create_tables() -> dict[str, sa.Table]:
    def create(name: str, owner: str, keys: Any, columns: Any, optional: Any = None, by_key: bool = True) -> sa.Table:
        owners = {"episode": "slopewise_episodes.id", "study": "slopewise_studies.id"}
        return op.create_table(
            f"slopewise_{name}",
            sa.Column(owner, sa.Integer, sa.ForeignKey(owners[owner]), primary_key=True),
            *(sa.Column(*column, primary_key=True) for column in keys.items()),
            *(sa.Column(*column, nullable=False) for column in columns.items()),
            *(sa.Column(*column) for column in (optional or {}).items()),
            sqlite_with_rowid=not by_key,
        )

    text = sa.Text
    whole = sa.Integer
    big = sa.BigInteger
    real = sa.Double
    binary = sa.LargeBinary
    cell = {"period": text, "arm": whole}
    sums = dict.fromkeys(["trials", "total", "scatter", "records", "late"], real)
    plan = {"share": real, "trials": big, "reason": whole, "excluded": sa.Boolean, "reported": big}
    plan |= {"made": text, "starts": text, "arms": whole, "is_checked": sa.Boolean, "floor": big}
    optional_plan = {"payoff": real, "cap": big, "favourite": whole, "control": whole}
    optional_plan |= {"seen_trials": real, "seen_total": real, "chance": real}
    counted = {"trials": big, "total": real, "arrival": big}
    tables = {
        "periods": create("periods", "study", {"key": text}, {"name": text, "revision": big}),
        "counts": create("counts", "episode", cell | {"source": text}, counted, {"scatter": real}),
        "memos": create("memos", "episode", cell | {"kind": text}, {"trials": big, "total": real}),
        "metrics": create("metrics", "episode", cell | {"metric": text}, sums),
        "payoffs": create("payoffs", "episode", {"period": text}, {"payoff": binary}),
        "designs": create("designs", "episode", {"period": text}, {"design": whole}),
        "plans": create("plans", "episode", {"period": text, "number": big, "arm": whole}, plan, optional_plan),
    }
    said = {"made": real, "who": text, "what": text}
    create("imports", "study", {"number": whole}, said, {"edits": binary}, by_key=False)
    pack = {"revision": big, "slots": binary, "cells": binary}
    create("packs", "study", {"shelf": whole, "period": text}, pack, by_key=False)
    for name, table, columns, condition in [
        ("slopewise_counts_by_source", "slopewise_counts", ["episode", "source"], "source <> 'rows'"),
        ("slopewise_plans_by_start", "slopewise_plans", ["episode", "starts"], "arm = 0"),
    ]:
        op.create_index(name, table, columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
    return tables


class _Converter:
    """Converts one study's episodes."""

    def __init__(self, connection: sa.Connection, study: Any, old: dict[str, str]) -> None:
        self._connection = connection
        self._study = study.id
        self._old = old
        listed = json.loads(study.arms)
        space = json.loads(study.space) or listed.get("space") or listed
        self._has_squares = space["family"] != "bernoulli"
        retired = json.loads(study.retired)
        self._active = zlib.crc32(bytes(arm not in retired for arm in range(len(listed["names"]) if listed else 0)))
        self._names: dict[str, str] = {}  # of the study's periods, by key
        self.most_periods = 1

    def converted(self) -> Iterator[Rows]:
        """Yield the new rows of some episodes at a time, and last those of the study's periods."""
        of_study = sa.text("SELECT id FROM slopewise_episodes WHERE study = :study ORDER BY id")
        ids = self._connection.scalars(of_study, {"study": self._study}).all()
        served = self._served()
        for start in range(0, len(ids), AT_A_TIME):
            some = ids[start : start + AT_A_TIME]
            periods = self._by_episode(self._old["periods"], some)
            plans = self._by_episode(self._old["plans"], some)
            sources = self._by_episode("slopewise_sources", some)
            winners = self._by_episode("slopewise_winners", some)
            rows: Rows = defaultdict(list)
            for number, (episode,) in self._by_episode("slopewise_episodes", some, "id").items():
                progress = json.loads(episode.progress)
                checked = self._convert_counts(episode, periods[number], sources[number], served[number], rows)
                watched, is_latest_a_plan = self._convert_plans(number, progress, plans[number], rows)
                rows["designs"] += _designs(number, progress, plans[number], periods[number], served[number])
                columns = _settings(json.loads(episode.traits), progress) | _progress(episode, progress)
                columns["decision"] = None if is_latest_a_plan else _json_or_null(progress["latest"])
                rows["episodes"].append(columns | {"traffic": _traffic(progress, watched, checked), "row": number})
                _convert_metrics(number, progress, sources[number], rows)
                for winner in winners[number]:
                    rows["winners"].append({"row": number, "occasion": self._occasion(episode, winner.occasion)})
            yield {name: values for name, values in rows.items() if values}
        if self._names:
            shared = {"study": self._study, "revision": 1}
            yield {"periods": [shared | {"key": key, "name": name} for key, name in self._names.items()]}

    def _by_episode(self, table: str, ids: Iterable[int], column: str = "episode") -> dict[int, list[Any]]:
        query = sa.text(f"SELECT * FROM {table} WHERE {column} IN :ids").bindparams(sa.bindparam("ids", expanding=True))
        found = defaultdict(list)
        for row in self._connection.execute(query, {"ids": list(ids)}):
            found[getattr(row, column)].append(row)
        return found

    def _served(self) -> dict[int, dict[tuple[str, int], Cell]]:
        """Return the assigned visitors, with their total and its squares, by episode, period and arm."""
        query = """SELECT episode, period, arm, count(*), sum(reward), sum(reward * reward) FROM slopewise_assignments
            WHERE episode IN (SELECT id FROM slopewise_episodes WHERE study = :study) GROUP BY episode, period, arm"""
        served: dict[int, dict[tuple[str, int], Cell]] = defaultdict(dict)
        for episode, key, arm, *cell in self._connection.execute(sa.text(query), {"study": self._study}):
            served[episode][key, arm] = tuple(cell)
        return served

    def _convert_counts(
        self, episode: Any, periods: list[Any], sources: list[Any], served: dict[tuple[str, int], Cell], rows: Rows
    ) -> dict[str, list[float]]:
        """Add the episode's rows of counts, memos and payoffs. Returns each period's trials that were not served."""
        shares: dict[tuple[str, int], dict[str, Cell]] = defaultdict(dict)
        for source in sources:
            for arm, trials, total, scatter in json.loads(source.cells):
                if source.source == "peak" or source.source.startswith("metric:"):
                    place = {"episode": episode.id, "period": source.period, "arm": arm, "kind": source.source}
                    rows["memos"].append(place | {"trials": int(trials), "total": total})
                else:
                    shares[source.period, arm][source.source] = int(trials), total, scatter
        tables = [(period.key, period.name, period.counts) for period in sorted(periods, key=lambda one: one.place)]
        self.most_periods = max(self.most_periods, len(tables))
        checked: dict[str, Any] = {}
        for arrival, (key, name, content) in enumerate(tables or [(START, json.dumps(START), episode.counts)], 1):
            self._names.setdefault(key, name)
            checked[key] = []
            for arm, whole in enumerate(_unpacked(content)):
                own = self._with_the_rest(shares[key, arm], whole, served.get((key, arm)))
                if tables and not arm and not own:  # a period that was emptied is still one
                    own["recorded"] = 0, 0.0, 0.0
                checked[key].append(whole[0] - own.get("served", (0,))[0])
                for source, (trials, total, scatter) in own.items():
                    place = {"episode": episode.id, "period": key, "arm": arm, "source": source, "arrival": arrival}
                    rows["counts"].append(place | {"trials": trials, "total": total, "scatter": scatter})
        for period in periods:
            if period.payoff:
                rows["payoffs"].append({"episode": episode.id, "period": period.key, "payoff": bytes(period.payoff)})
        return checked

    def _with_the_rest(self, shares: dict[str, Cell], whole: Cell, served: Cell | None) -> dict[str, Cell]:
        """Return the shares, with further ones that make them add up to the whole cell."""
        trials = whole[0] - sum(share[0] for share in shares.values())
        if served and served[0] <= trials:
            shares["served"] = served[0], 0.0, 0.0
            shares["credited"] = 0, served[1], served[2] if self._has_squares else None
            trials -= served[0]
        total = whole[1] - sum(share[1] for share in shares.values())
        if abs(total) <= 1e-12 * abs(whole[1]):
            total = 0.0
        scatter = 0.0
        if self._has_squares:
            scatter = (whole[2] or 0.0) - _pooled_scatter([*shares.values(), (trials, total, 0.0)])
        if trials:
            shares["recorded"] = trials, total, scatter
        elif self._has_squares and (total or abs(scatter) > 1e-9 * (whole[2] or 0.0)):
            shares["recorded late, with squares"] = 0, total, scatter
        elif total:
            shares["recorded late"] = 0, total, None
        return shares

    def _convert_plans(
        self, episode: int, progress: dict[str, Any], plans: list[Any], rows: Rows
    ) -> tuple[dict[str, list[int]], bool]:
        """Add the episode's rows of plans.

        Returns the trials of each period's last plan that the alarm watches, in order; and whether the episode's
        latest decision is one of these plans.
        """
        latest = progress["latest"] or {}
        watched_keys = {entry[0] for entry in progress.get("planned", ())}
        watched: dict[str, list[int]] = {}
        is_latest_a_plan = False
        for plan in sorted(plans, key=lambda plan: plan.number):
            split = json.loads(plan.split)
            trials = [int(count) for count in split["trials"]]
            is_checked = plan.period in watched_keys and any(trials)
            if is_checked:
                watched.pop(plan.period, None)
                watched[plan.period] = trials
            is_latest_a_plan = bool(latest.get("split")) and (plan.number, trials) == (
                progress["decisions"],
                latest["trials"],
            )
            details = latest if is_latest_a_plan else {}
            is_date = re.match(r"\d{4}-\d\d(?:-\d\d(?:$| )|$)", plan.period)
            seen_trials, seen_total = split.get("seen") or (None, None)
            shared = {"episode": episode, "period": plan.period, "number": plan.number, "made": plan.made}
            shared["starts"] = max(plan.made[:19].replace("T", " "), plan.period if is_date else "")
            shared |= {"arms": len(trials), "is_checked": is_checked, "control": split.get("control")}
            shared |= {"floor": details.get("floor", 0), "favourite": details.get("favourite")}
            shared |= {"seen_trials": seen_trials, "seen_total": seen_total}
            rows["plans"] += [shared | arm for arm in _planned_arms(trials, split, details)]
            self._names.setdefault(plan.period, json.dumps(plan.period))
        return watched, is_latest_a_plan

    def _occasion(self, episode: Any, old: str) -> str:
        """Return the occasion of a stored winner as it is now spelt; or none, if that had already passed."""
        closed, number, settings = old.split() or ("", "", "")
        if (closed, settings) != (str(bool(episode.closed)), str(zlib.crc32(episode.traits.encode(), self._active))):
            return ""
        return f"{number} 0 {self._active}"


def _planned_arms(trials: list[int], split: dict[str, Any], details: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Only the latest plan has `details`, such as the reason for each arm's trials."""
    caps = dict(split.get("caps", ()))
    payoffs = dict(enumerate(split["payoff"] or ()))
    reported = dict(enumerate(split.get("reported", ())))
    size = max(sum(trials), 1)
    plain = {"trials": 0, "payoff": 1.0, "reason": PASSED_OVER, "excluded": False, "cap": None, "reported": 0}
    for arm, count in enumerate(trials):
        reason = PROMISING if count else PASSED_OVER
        if details:
            reason = details["reasons"][arm]
        elif arm in split.get("withdrawn", ()):
            reason = WITHDRAWN
        own = {"trials": count, "payoff": payoffs.get(arm), "reason": reason}
        own |= {"excluded": bool(details and details["excluded"][arm]), "cap": caps.get(arm)}
        own["reported"] = int(reported.get(arm, 0))
        if len(trials) <= MOST_WHOLE or not arm or own != plain:
            yield own | {"arm": arm, "share": count / size}


def _designs(
    episode: int, progress: dict[str, Any], plans: list[Any], periods: list[Any], served: dict[tuple[str, int], Cell]
) -> list[dict[str, Any]]:
    """Return rows for the periods whose trials slopewise assigned: by a plan that came first, a server, or choices."""
    first_plans = {plan.period: plan for plan in sorted(plans, key=lambda plan: -plan.number)}
    keys = {key for key, plan in first_plans.items() if not any(json.loads(plan.split).get("reported", ()))}
    keys |= {key for key, _ in served}
    if progress["latest"] and not plans:
        keys |= {period.key for period in periods}
    return [{"episode": episode, "period": key, "design": SPLIT} for key in sorted(keys)]


def _settings(traits: dict[str, Any], progress: dict[str, Any]) -> dict[str, Any]:
    columns = {name: traits.get(name) for name in ("control", "aim", "min_days", "kept")}
    columns |= {name: _json_or_null(traits.get(name)) for name in ("allowed", "features", "limits")}
    columns["payoff"] = _packed(traits["payoff"]) if "payoff" in traits else None
    # Before format 0003, only the latest decision had safeguards: the holdout and the limit on losses.
    guards = progress.get("guards") or [0.0, 1.0, *((progress["latest"] or {}).get("guards") or (0.0, None))]
    columns |= dict(zip(("min_share", "max_share", "holdout", "max_loss"), guards, strict=True))
    return columns | {
        "holdout": columns["holdout"] or None,  # 0 also stood for none that was stated
        "switchback": False,
        "paused": bool(traits.get("paused")),
        "split": _json_or_null(progress.get("intended")),
        "version": 0,
    }


def _progress(episode: Any, progress: dict[str, Any]) -> dict[str, Any]:
    trials = [float(cell[0]) for cell in _unpacked(episode.counts)]
    arms = max(len(trials), len(progress["pending"]))
    pending = [*progress["pending"], *[0.0] * arms][:arms] + [*trials, *[0.0] * arms][:arms]
    columns = {name: progress[name] for name in ("patience", "next_check", "decisions")}
    return columns | {"open_period": json.dumps(progress["open"]), "pending": _packed(pending)}


def _traffic(progress: dict[str, Any], watched: dict[str, list[int]], checked: dict[str, list[float]]) -> str | None:
    """Return what the tables of plans and counts do not say of the split alarm."""

    def nonzero(values: list[float]) -> dict[int, float]:
        return {arm: value for arm, value in enumerate(values) if value}

    entries: list[Any] = []
    for entry in progress.get("planned", ()):
        key, plans, caps, seen, singles = entry
        is_regular = plans == [watched.get(key)] and not caps and not singles
        entries.append(key if is_regular and nonzero(seen) == nonzero(checked.get(key, [])) else entry)
    stored = {name: progress[name] for name in ("accepted", "left_out", "raised") if progress.get(name)}
    reported = [entry for entry in progress.get("planned", ()) if any(entry[3])]
    for key, plans, _, seen, _ in reported[-1:]:  # the latest period was always taken to come an arm at a time
        if nonzero(plans[-1]).keys() - nonzero(seen).keys():
            stored["in_parts"] = [key]
    if entries != list(watched)[-KEPT:]:
        stored["periods"] = entries
    return _json_or_null(stored)


def _pooled_scatter(cells: list[Cell]) -> float:
    """Return the scatter of cells together. A late one has its squares in place of scatter, or None."""
    timely = [cell for cell in cells if cell[0]]
    late = [cell for cell in cells if not cell[0] and cell[2] is not None]
    trials = sum(cell[0] for cell in timely)
    if not trials:
        return 0.0
    total = sum(cell[1] for cell in timely)
    late_total = sum(cell[1] for cell in late)
    scatter = sum((own or 0.0) + n * (own_total / n - total / trials) ** 2 for n, own_total, own in timely)
    return scatter + sum(cell[2] or 0.0 for cell in late) - late_total * (2 * total + late_total) / trials


def _unpacked(content: bytes) -> list[Cell]:
    values = struct.unpack(f"<{len(content) // 8}d", content)
    arms = len(values) // 3
    return [(int(values[arm]), values[arms + arm], values[2 * arms + arm]) for arm in range(arms)]


def _packed(values: list[float | None]) -> bytes:
    return struct.pack(f"<{len(values)}d", *(math.nan if value is None else value for value in values))


def _json_or_null(value: Any) -> str | None:
    return json.dumps(value, separators=(",", ":")) if value else None


def _convert_metrics(episode: int, progress: dict[str, Any], sources: list[Any], rows: Rows) -> None:
    """Add the episode's rows of metrics. One that covers just the trials of a file's row is noted as that file's."""
    from_files = {
        (source.period, arm): trials
        for source in sources
        if source.source == "rows"
        for arm, trials, _, _ in json.loads(source.cells)
    }
    for name, key, arm, *sums in progress.get("metrics", ()):
        place = {"episode": episode, "period": key, "arm": arm}
        figures = dict(zip(("trials", "total", "scatter", "records", "late"), sums, strict=True))
        rows["metrics"].append(place | {"metric": name} | figures)
        if from_files.get((key, arm)) == figures["trials"]:
            share = {"kind": f"metric:{name} rows", "trials": int(figures["trials"]), "total": figures["total"]}
            rows["memos"].append(place | share)
