-- The bytes of a transcript's steps and images, by which loads are sized. Measuring them each time would read them all.
ALTER TABLE transcripts ADD COLUMN size_bytes BIGINT DEFAULT 0;

UPDATE transcripts t SET size_bytes = measured.bytes FROM (
    SELECT serial, sum(bytes) AS bytes FROM (
        SELECT serial, strlen(text) + strlen(reasoning) + coalesce(strlen(array_to_string(raw, '')), 0) AS bytes FROM steps
        UNION ALL SELECT serial, strlen(arguments) + coalesce(strlen(result), 0) FROM tool_calls
        UNION ALL SELECT serial, bytes FROM (SELECT serial, unnest(image_ids) AS image_id FROM transcripts)
        JOIN (SELECT image_id, octet_length(data) AS bytes FROM images) USING (image_id)
    ) GROUP BY serial
) measured WHERE t.serial = measured.serial;
