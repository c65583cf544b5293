#!lua
-- Add a piece to the draft of a publication, if the lease is still held. The last piece publishes it.
local lease, draft, latest = unpack(KEYS)
local holder, seconds, id, lifetime, left, pieces, number, piece = unpack(ARGV)

if redis.call('GET', lease) ~= holder then return 0 end
if number == '0' then
  redis.call('DEL', draft)
  redis.call('HSET', draft, 'id', id, 'lifetime', lifetime, 'pieces', pieces)
  redis.call('PEXPIRE', draft, left)
end
-- The draft may have expired, or a failover may have lost some of it.
if redis.call('HGET', draft, 'id') ~= id or redis.call('HLEN', draft) ~= number + 3 then return 0 end
redis.call('HSET', draft, number, piece)
redis.call('EXPIRE', lease, seconds)
if number + 1 == tonumber(pieces) then redis.call('RENAME', draft, latest) end
return 1
