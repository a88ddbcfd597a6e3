import pytest

from slopewise.lab.sources import digests_under


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        ({"here/top.py": "def f():\n    from lib.sub.c import X", "here/lib/__init__.py": ""}, "here/lib/sub/c.py"),
        ({"here/top.py": "from lib import *", "here/lib/__init__.py": "__all__ = ['c']"}, "here/lib/c.py"),
        ({"here/top.py": "import lib.a", "here/lib/a.py": "from . import b"}, "here/lib/b.py"),
        ({"here/top.py": "__import__(NAME)", "here/helper.py": "import far"}, "there/far.py"),
    ],
)
def test_a_change_is_noticed_however_the_module_is_imported(files, edited, tmp_path, monkeypatch):
    for name, text in (files | {edited: "X = 1"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "here" / ".#top.py").symlink_to("an editor's lock")
    for folder in ("here", "there"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    before = digests_under("top", tmp_path / "here")
    assert digests_under("top", tmp_path / "here") == before
    (tmp_path / edited).write_text("X = 2")
    assert digests_under("top", tmp_path / "here") != before
