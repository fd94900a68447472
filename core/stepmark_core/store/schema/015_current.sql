-- Which verdicts stand is kept as they are written, by `store/standing.py`.
ALTER TABLE verdicts ADD COLUMN stands BOOLEAN DEFAULT true;
UPDATE verdicts SET stands = false WHERE seq NOT IN (SELECT seq FROM current_verdicts);

CREATE OR REPLACE VIEW current_verdicts AS SELECT * EXCLUDE (stands) FROM verdicts WHERE stands;

-- A table's token changes when a process first writes to it, so that the others know which answers to forget.
CREATE TABLE writes (name TEXT PRIMARY KEY, token UUID NOT NULL);

-- Few transcripts have sub-agents, so only those are added up.
CREATE OR REPLACE VIEW transcript_totals AS
SELECT t.transcript_id, t.run, t.source_id, t.task, t.trial, t.model, t.score, t.ended, t.started_at, t.runtime_seconds,
    coalesce(below.subagents, 0) AS subagents,
    t.steps + coalesce(below.steps, 0) AS steps,
    t.tool_calls + coalesce(below.tool_calls, 0) AS tool_calls,
    t.tool_results + coalesce(below.tool_results, 0) AS tool_results,
    t.tool_errors_marked + coalesce(below.tool_errors_marked, 0) AS tool_errors_marked,
    t.tool_errors_inferred + coalesce(below.tool_errors_inferred, 0) AS tool_errors_inferred,
    coalesce(t.input_tokens + below.input_tokens, t.input_tokens, below.input_tokens) AS input_tokens,
    coalesce(t.output_tokens + below.output_tokens, t.output_tokens, below.output_tokens) AS output_tokens,
    coalesce(t.cache_read_tokens + below.cache_read, t.cache_read_tokens, below.cache_read) AS cache_read_tokens,
    coalesce(t.cache_write_tokens + below.cache_write, t.cache_write_tokens, below.cache_write) AS cache_write_tokens,
    coalesce(t.cost_usd + below.cost_usd, t.cost_usd, below.cost_usd) AS cost_usd,
    t.opening, t.format, t.source, t.record, t.passed,
    t.tool_errors_excused + coalesce(below.tool_errors_excused, 0) AS tool_errors_excused,
    t.content_lost OR coalesce(below.content_lost, false) AS content_lost,
    t.rejected_turns + coalesce(below.rejected_turns, 0) AS rejected_turns
FROM transcripts t LEFT JOIN (
    SELECT root_id,
        count(*) FILTER (NOT contains(coalesce(source_id, ''), '/side-')) AS subagents,
        sum(steps)::BIGINT AS steps,
        sum(tool_calls)::BIGINT AS tool_calls,
        sum(tool_results)::BIGINT AS tool_results,
        sum(tool_errors_marked)::BIGINT AS tool_errors_marked,
        sum(tool_errors_inferred)::BIGINT AS tool_errors_inferred,
        sum(tool_errors_excused)::BIGINT AS tool_errors_excused,
        bool_or(content_lost) AS content_lost,
        sum(rejected_turns)::BIGINT AS rejected_turns,
        sum(input_tokens)::BIGINT AS input_tokens,
        sum(output_tokens)::BIGINT AS output_tokens,
        sum(cache_read_tokens)::BIGINT AS cache_read,
        sum(cache_write_tokens)::BIGINT AS cache_write,
        sum(cost_usd) AS cost_usd
    FROM transcripts WHERE parent_id IS NOT NULL GROUP BY root_id
) below ON below.root_id = t.transcript_id
WHERE t.parent_id IS NULL;

CREATE OR REPLACE VIEW all_notes AS
SELECT transcript_id, step, reviewer, note, tags, NULL::TEXT AS criterion, created_at, seq, NULL::TEXT AS shown_as,
    by_model
FROM notes
UNION ALL
SELECT CASE side WHEN 'a' THEN transcript_id ELSE other_id END, step, reviewer, coalesce(note, ''), tags, criterion,
    created_at, NULL, CASE strpos(shown_order, side) WHEN 1 THEN 'A' WHEN 2 THEN 'B' END, false
FROM current_labels, (VALUES ('a'), ('b')) sides (side)
WHERE (note IS NOT NULL OR tags <> []) AND NOT deferred
    AND CASE WHEN other_id IS NULL THEN side = 'a' ELSE side <> verdict END;
