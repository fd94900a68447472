import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from builders import add, refund, write_jsonl
from stepmark import Workspace, WorkspaceError
from stepmark_core.model.label import Label
from stepmark_core.model.verdict import Item
from stepmark_core.store import Store, migrations
from stepmark_core.store.engine import lease
from stepmark_core.store.tables.labels import save_labels


def label(name):
    return Label(item=Item(name), criterion="ok", reviewer="r1", verdict="pass")


def test_threads_and_another_process_share_the_file(workspace, cli):
    store = Store(workspace.path)
    store.create()
    path = write_jsonl("a.jsonl", [refund(str(number)) for number in range(50)])

    with ThreadPoolExecutor(5) as pool:
        other = pool.submit(cli, "ingest", path, process=True)

        def keep_labelling(thread):
            written = 0
            while not other.done():
                save_labels(store, [label(f"{thread}-{written}")])
                written += 1
            return written

        written = sum(pool.map(keep_labelling, range(4)))

    other.result()
    assert workspace.stats()["transcripts"] == 50
    assert len(set(workspace.labels()["seq"])) == written > 0


@pytest.mark.no_file_yet
def test_a_failed_transaction_leaves_nothing(workspace):
    store = Store(workspace.path)

    with pytest.raises(KeyError), store.transaction():
        save_labels(store, [label("a")])
        raise KeyError

    assert workspace.labels().empty


def test_a_foreign_holder_is_named(workspace, monkeypatch):
    add(workspace, refund())
    workspace.close()
    monkeypatch.setattr(lease, "FOREIGN_WAIT_SECONDS", 0.2)
    hold = f"import duckdb; c = duckdb.connect({str(workspace.path)!r}); print(flush=True); input()"

    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        with pytest.raises(WorkspaceError, match=f"PID {holder.pid}"):
            workspace.stats()
        holder.communicate(b"\n")

    assert workspace.stats()["transcripts"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("INSERT INTO migrations VALUES (999, 'future', now())", "Upgrade stepmark"),
        ("DROP TABLE migrations", "not a stepmark workspace"),
        ("DELETE FROM migrations", "not a stepmark workspace"),
        ("CREATE OR REPLACE TABLE migrations AS SELECT '001_init' AS version", "not a stepmark workspace"),
    ],
)
def test_a_file_that_is_not_ours_to_change_is_refused(workspace, change, message):
    add(workspace, refund())
    workspace.close()
    with duckdb.connect(workspace.path) as connection:
        connection.execute(change)

    with pytest.raises(WorkspaceError, match=message):
        workspace.stats()


def test_a_migration_follows_a_copy_and_goes_in_whole_or_not_at_all(workspace, monkeypatch):
    add(workspace, refund())
    workspace.close()
    later = Path("999_later.sql")
    for module in (migrations, lease):
        monkeypatch.setattr(module, "MIGRATIONS", [*module.MIGRATIONS, later])

    later.write_text("CREATE TABLE extra (a INTEGER); SELECT error('stop');")
    with pytest.raises(WorkspaceError, match="unchanged"):
        workspace.stats()
    later.write_text("CREATE TABLE extra (b INTEGER);")

    assert list(workspace.sql("FROM extra").columns) == ["b"]
    assert workspace.stats()["transcripts"] == 1
    with duckdb.connect(f"stepmark.v{len(migrations.MIGRATIONS) - 1}-backup.duckdb") as copy:
        assert copy.sql("SELECT count(*) FROM transcripts").fetchall() == [(1,)]
        assert ("extra",) not in copy.sql("SHOW TABLES").fetchall()


def test_reading_does_not_create_a_workspace():
    with pytest.raises(WorkspaceError, match="stepmark ingest"):
        Workspace("typo.duckdb").stats()

    assert not Path("typo.duckdb").exists()


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM steps",
        "SELECT 1; DROP TABLE steps",
        "WITH gone AS (DELETE FROM steps RETURNING *) SELECT * FROM gone",
        "WITH x AS (COPY steps TO 'out.csv') SELECT 1",
        "FROM read_json('run.jsonl')",
        "SELECT nothing FROM nowhere",
    ],
)
def test_sql_only_reads_the_workspace(workspace, query):
    add(workspace, refund())

    with pytest.raises(WorkspaceError, match="read-only"):
        workspace.sql(query)

    assert len(workspace.sql("FROM steps;")) == 3
    assert not Path("out.csv").exists()


def test_a_sum_too_large_for_an_integer_does_not_wrap(workspace):
    add(workspace, refund())

    row = workspace.sql("SELECT sum(9223372036854775807) AS big, sum(1) AS small, 1.5 AS half FROM range(2)")

    assert row.to_dict("records") == [{"big": 2.0**64, "small": 2, "half": 1.5}]
    assert row["small"].dtype == "int64"
