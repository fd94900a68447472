"""Writing what a workspace holds as Parquet or JSONL."""
