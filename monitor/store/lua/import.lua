#!lua
-- For a migration: writes or appends to strings, each of which then lasts as long as its last part.
local command, values = unpack(cmsgpack.unpack(ARGV[1]))
for i, key in ipairs(KEYS) do
  local value, lifetime = unpack(values[i])
  local left = math.max(redis.call('PTTL', key), lifetime)
  redis.call(command, key, value)
  if lifetime >= 0 then redis.call('PEXPIRE', key, string.format('%d', left)) end
end
