#!lua
-- Grants places in review queues. A purse is the set of event ids that hold one.
local base, granted = ARGV[1], {}
for i, claim in ipairs(cmsgpack.unpack(ARGV[2])) do
  local purse, event_id, ceiling = base .. claim[1], claim[2], claim[3]
  if redis.call('SCARD', purse) < ceiling then
    redis.call('SADD', purse, event_id)
    redis.call('EXPIRE', purse, 7200, 'NX')
  end
  granted[i] = redis.call('SISMEMBER', purse, event_id)
end
return granted
