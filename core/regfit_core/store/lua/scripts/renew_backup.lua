#!lua flags=allow-oom
-- Defers the deletion of blobs for ARGV[2] milliseconds, on behalf of backup ARGV[1].
-- Returns whether that backup's lease was still valid.
local was_valid = (tonumber(redis.call('ZSCORE', KEY.BACKUPS, ARGV[1])) or 0) >= now
redis.call('ZADD', KEY.BACKUPS, now + ARGV[2], ARGV[1])
return was_valid
