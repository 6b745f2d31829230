#!lua flags=allow-oom
-- Removes the members of GARBAGE in ARGV, whose files were deleted, and sweeps expired data.
-- Returns the members that are due, or none while a backup may need their files.
if #ARGV > 0 then
  redis.call('ZREM', KEY.GARBAGE, unpack(ARGV))
end
sweep_expired_data()
return is_backup_running() and {} or list_expired(KEY.GARBAGE, now)
