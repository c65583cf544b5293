#!lua
-- Grants places in review queues. Each queue and hour has a set of the requests that hold one.
-- The first key holds the offsets, and each claim has one of the others.
local request, granted = cmsgpack.unpack(ARGV[1]), {}
if request.position then
  local stored = redis.call('HGET', KEYS[1], request.position.partition)
  if (stored or '') ~= request.position.expected then return {'moved', stored} end
end
for i, claim in ipairs(request.claims) do
  local queue_hour, holder, ceiling = KEYS[1 + i], claim[1], claim[2]
  if redis.call('SCARD', queue_hour) < ceiling then
    redis.call('SADD', queue_hour, holder)
    redis.call('EXPIRE', queue_hour, 7200, 'NX')
  end
  granted[i] = redis.call('SISMEMBER', queue_hour, holder)
end
return {'ok', granted}
