"""What pages show of a study that is too large to be worked out while they wait."""

import asyncio

import slopewise as sw
from slopewise.model.errors import InputError
from slopewise.serve.console import latest


def test_old_results_are_marked_and_stand_if_a_refresh_fails(tmp_path, monkeypatch):
    study, failing = sw.Study("s", sw.Arms([1, 2]), storage=tmp_path / "s.db", seed=0), []
    mug = study.episode("mug")
    monkeypatch.setattr(latest, "study_of", lambda settings: study)

    async def run(job, *arguments):
        if failing:
            raise InputError(failing[0])
        return job(None, *arguments)

    async def look():
        shown = latest.Latest(study, run, lambda: True)
        assert (await shown.programme())[1:] == (True, False)
        mug.allocate(100)
        with monkeypatch.context() as slow:
            slow.setattr(latest, "QUICK_SECONDS", 0)
            assert (await shown.programme())[1:] == (True, True)
        failing.append("the disk is full")
        assert ((await shown.programme())[1:], shown.failure) == ((True, True), "the disk is full")
        failing.clear()
        assert ((await shown.programme())[1:], shown.failure) == ((True, False), "")

    asyncio.run(look())
