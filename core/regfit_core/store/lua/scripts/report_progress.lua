#!lua
-- Records the `progress` (0 to 1) and the intermediate `outputs` of running job `id`.
local id, token, progress, outputs = unpack(ARGV)

if holds_lease(id, token) then
  redis.call('HSET', KEY.JOB .. id, 'progress', progress)
  set_outputs(id, outputs)
end
