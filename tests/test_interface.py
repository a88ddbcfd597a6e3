"""A program written against a release keeps working."""

import json

import interface
import pytest


def test_nothing_that_was_offered_is_broken_and_all_that_is_new_is_listed():
    stored, present = json.loads(interface.STORED.read_text()), interface.describe()
    assert list(interface.breaks(stored, present)) == []
    assert present == stored, "run `python tests/interface.py` to list what is new"


@pytest.mark.parametrize(
    ("present", "fault"),
    [
        ({}, "f is gone"),
        ({"f": {}}, "f lost a"),
        ({"f": {"a": [None, "1"]}}, "f moved a"),
        ({"f": {"a": [0, "2"]}}, "f changed the default of a"),
        ({"f": {"a": [0, "1"], "b": [1, interface.REQUIRED]}}, "f now needs b"),
    ],
)
def test_each_kind_of_break_is_seen(present, fault):
    assert list(interface.breaks({"f": {"a": [0, "1"]}}, present)) == [fault]
