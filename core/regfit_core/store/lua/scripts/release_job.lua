#!lua flags=allow-oom
-- Ends the lease of `token` on job `id`. The attempt counts only if `reason` is 'died'.
local id, token, reason = unpack(ARGV)

if not holds_lease(id, token) then
  return
elseif reason == 'died' then
  record_lost_attempt(id)
else
  requeue_job(id)
end
