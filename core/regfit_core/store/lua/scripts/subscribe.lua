#!lua flags=allow-oom
-- Registers subscriber ARGV[1] with a lease of ARGV[2] seconds. It lags until it acknowledges.
-- Returns the last change's position.
redis.call('ZADD', KEY.SUBSCRIBERS, 'NX', 0, ARGV[1])
renew_subscriber_lease(ARGV[1], ARGV[2])
return get_change_position()
