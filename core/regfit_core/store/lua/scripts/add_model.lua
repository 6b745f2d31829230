#!lua
-- Commits the model that follows the named arguments, and publishes it unless `name` is ''.
-- Returns its version, 0 if unpublished, the reply of find_record_by_key, or a write error.
local quota, name, key_digest, body_digest = unpack(ARGV, 1, 4)
local model = parse_records(5)[1]

local earlier_id = find_record_by_key(KEY.MODEL, key_digest, body_digest)
if earlier_id then
  return earlier_id
end

sweep_expired_data()
local write_error = find_write_error({model}, 0, quota)
if write_error then
  return write_error
end
commit_model(model)
register_record_key(KEY.MODEL, model.id, key_digest, body_digest)
return name ~= '' and publish_model(model.id, name) or 0
