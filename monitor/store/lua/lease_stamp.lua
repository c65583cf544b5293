#!lua flags=no-writes
-- What the latest publication is, and the milliseconds that it has left, at one moment.
local latest = KEYS[3]
local stamp = redis.call('HMGET', latest, 'id', 'lifetime', 'pieces')
stamp[4] = redis.call('PTTL', latest)
return stamp
