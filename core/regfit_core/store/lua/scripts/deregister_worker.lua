#!lua flags=allow-oom
-- Removes worker ARGV[1] from the live workers.
redis.call('ZREM', KEY.WORKERS, ARGV[1])
redis.call('SREM', KEY.FAULTY_WORKERS, ARGV[1])
