package postgres

import "github.com/matsgen/matsgen/runtime/internal/sqlstore"

// keySQL has a request whose key is free cost two round trips more than one without a key.
var keySQL = sqlstore.KeySQL{
	// The plan is cached, and must suit an inbox of any size. The commit of the flow's first
	// stage comes later in the log, and so makes this one durable.
	BeforeTake: `SELECT set_config('enable_seqscan', 'off', true), set_config('synchronous_commit', 'off', true)`,
	// It looks for the key's row first. The insert would wait for a lock on that, and do so on
	// the connection that transactions leave free.
	TakeFree: `WITH taken AS (
			INSERT INTO mats_keys (id, wait_id, queue, head, tail, early) SELECT $1::uuid, $2::uuid, $3::uuid, 0, 0, 0
			WHERE NOT EXISTS (SELECT FROM mats_inbox WHERE message_id = $4::uuid AND stage IN ($5::text, $6::text))
				AND ($7::uuid = $15::uuid OR EXISTS (SELECT FROM mats_inbox WHERE message_id = $7::uuid AND stage = $5::text))
				AND NOT EXISTS (SELECT FROM mats_keys WHERE id = $1::uuid)
			ON CONFLICT (id) DO NOTHING RETURNING wait_id
		), admitted AS (
			INSERT INTO mats_inbox (message_id, stage, recorded_at) SELECT $4::uuid, $5::text, $8::bigint FROM taken
		)
		INSERT INTO mats_waits (id, timer, parts, size, since, stage, body, activity, flow_key, trace_id, trace_hash)
		SELECT wait_id, $15::uuid, 0, 0, $8::bigint, $9::text, $10::bytea, $11::text, $12::text, $13::text, $14::bigint FROM taken`,
	EndFlow: `WITH ended AS (DELETE FROM mats_waits WHERE id = ? RETURNING id), freed AS (
			DELETE FROM mats_keys WHERE id = ? AND wait_id = (SELECT id FROM ended) AND head = tail AND early = 0 RETURNING id
		)
		SELECT EXISTS (SELECT FROM ended), EXISTS (SELECT FROM freed)`,
}
