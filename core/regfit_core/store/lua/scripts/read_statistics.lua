#!lua flags=allow-oom
-- Returns the values of health.Statistics.
local queued_count, oldest_created_at = measure_queue()
return {
  queued_count,
  redis.call('ZCARD', KEY.LEASES),
  now - oldest_created_at,
  {list_live_workers()},
  redis.call('ZCARD', KEY.OUTBOX),
  redis.call('ZCARD', KEY.MODELS),
  redis.call('ZCARD', KEY.DATASETS),
  get_stored_bytes(),
  redis.call('HGETALL', KEY.TOTALS),
}
