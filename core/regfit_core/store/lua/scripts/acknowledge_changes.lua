#!lua flags=allow-oom
-- Records that `subscriber` has applied the changes up to `position`, if both still exist.
local subscriber, position = ARGV[1], tonumber(ARGV[2])

if not redis.call('ZSCORE', KEY.SUBSCRIBERS, subscriber) or position > get_change_position() then
  return false
end
redis.call('ZADD', KEY.SUBSCRIBERS, position, subscriber)
renew_subscriber_lease(subscriber, ARGV[3])
return true
