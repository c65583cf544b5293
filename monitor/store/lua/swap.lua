#!lua
-- Compare-and-set on a document, taking the journal rows that it has absorbed with it.
local meta, base = KEYS[1], ARGV[1]
local swap = cmsgpack.unpack(ARGV[2])

if (redis.call('HGET', base .. 'documents', swap.name) or '') ~= swap.expected then return 0 end
local rests = {}
for _, bucket in ipairs(swap.consumed) do
  local name, length, digest = unpack(bucket)
  local rows = redis.call('GET', base .. name) or ''
  if redis.sha1hex(rows:sub(1, length)) ~= digest then return 0 end
  rests[name] = rows:sub(length + 1)
end

redis.call('HSETNX', meta, 'format', swap.format)
redis.call('HSETNX', meta, 'bins', swap.bins)
for name, rest in pairs(rests) do
  if rest == '' then
    redis.call('DEL', base .. name)
    redis.call('ZREM', base .. 'journal', name)
  else
    redis.call('SET', base .. name, rest, 'KEEPTTL')
  end
end
if swap.data then
  redis.call('SET', base .. 'd:' .. swap.name, swap.data)
  redis.call('HSET', base .. 'documents', swap.name, swap.version)
else
  redis.call('DEL', base .. 'd:' .. swap.name)
  redis.call('HDEL', base .. 'documents', swap.name)
end
return 1
