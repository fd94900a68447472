import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import stepmark
from agent_logs import traced_turn
from builders import FIXTURES, ROOT
from exports import as_json, hex_id
from released import HERE, interface, rows
from stepmark_core.store.migrations import MIGRATIONS
from stepmark_ingest.live.export_requests import TRACES
from stepmark_services.receiving import Receiver

MONITOR = '[monitors.shop]\nwhere = ["run=shop"]\ncriteria = ["no_repeated_call"]\n'

(HERE / "interface.json").write_text(json.dumps(interface(), indent=1, ensure_ascii=False) + "\n", "utf-8")
if not (target := HERE / f"v{len(MIGRATIONS)}.duckdb.gz").exists():
    with TemporaryDirectory() as folder, stepmark.Workspace(Path(folder, "w.duckdb")) as workspace:
        workspace.load_samples()
        workspace.ingest(FIXTURES, run="formats")
        with Receiver(workspace._store, quiet_seconds=300, tell=print) as receiver:
            Path(folder, "stepmark.toml").write_text(MONITOR)
            workspace.monitor_once()
            receiver.receive(as_json(traced_turn("a", 10)), TRACES, is_json=True, is_compressed=False)
        workspace.feedback(hex_id("trace-a"), "stars", 4)
        workspace.monitor_once()
        # Where the files were read from is no part of the format.
        for table in ("sources", "transcripts", "spans"):
            workspace._store.execute(f"UPDATE {table} SET source = parse_filename(source)")
        workspace._store.execute(
            "UPDATE transcripts SET metadata = replace(metadata, $root, '')", root=str(ROOT)
        )
        workspace.leads()
        packed = Path(folder, "packed.duckdb")
        expected = {"stats": workspace.stats(), "columns": rows(workspace)}
        workspace.close()
        with duckdb.connect() as connection:
            connection.execute(
                f"ATTACH '{workspace.path}' AS a (READ_ONLY); ATTACH '{packed}' AS b; COPY FROM DATABASE a TO b"
            )
        target.write_bytes(gzip.compress(packed.read_bytes(), mtime=0))
    target.with_name(f"v{len(MIGRATIONS)}.json").write_text(json.dumps(expected, indent=1) + "\n")
