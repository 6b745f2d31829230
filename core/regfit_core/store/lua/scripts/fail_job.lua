#!lua flags=allow-oom
-- Ends job `id` with an error. Returns whether the attempt with `token` ended it, now or earlier.
local id, token, code, message = unpack(ARGV)

if holds_lease(id, token) then
  fail_job(id, code, message)
end
return get_job_field(id, 'token') == token
