#!lua flags=no-writes
-- For a migration: each string with the milliseconds that it has left, or false if it has expired.
local found = {}
for i, key in ipairs(KEYS) do
  local value = redis.call('GET', key)
  found[i] = value and {value, redis.call('PTTL', key)}
end
return cmsgpack.pack(found)
