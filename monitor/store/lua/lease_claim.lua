#!lua
-- Take or renew the lease on evaluation. With no flags, a full Redis refuses this script to all.
local lease = KEYS[1]
local holder, seconds = unpack(ARGV)

if (redis.call('GET', lease) or holder) ~= holder then return 0 end
redis.call('SET', lease, holder, 'EX', seconds)
return 1
