"""OpenAI's Agents SDK, with its history in the store. The workers follow a script."""

import contextlib
import sqlite3

import scripted
from harness.fleet import Fleet
from real_engines.real_fleet import run_client


def test_it_runs_with_previous_response_id(tmp_path):
    file = tmp_path / "responses.db"
    with contextlib.closing(Fleet(tmp_path, scripted.write_model(tmp_path / "model"))) as fleet:
        router = scripted.start_pair(fleet, store=str(file))
        answers = run_client("agents", ["Greet", "Three cities", "Ponder"], router.url)
        assert answers == ["Hello 🙂🙂", "It is mild.", "It is 4."]
    with contextlib.closing(sqlite3.connect(file)) as database:
        turns = database.execute("SELECT id, previous FROM turns ORDER BY row").fetchall()
    assert len(turns) == 4
    assert [previous for _, previous in turns] == ["", *(each for each, _ in turns[:-1])]
