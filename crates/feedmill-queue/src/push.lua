-- Makes the writes of some messages and moves the marker past them, if the marker is ARGV[1].
-- Returns the marker if it is elsewhere, else nil.
--
-- KEYS[1] is the marker. The rest of ARGV lists the writes, each as: 1 if it completes a message
-- and else 0, the command, the index of its key, the number of arguments, and the arguments.

-- Compared as text, since Lua's numbers are floats.
local marker = redis.call('GET', KEYS[1]) or '0'
if marker ~= ARGV[1] then
  return marker
end

-- Redis rolls nothing back, so prove that the marker can be written before pushing anything.
-- Once a script has written, Redis no longer stops it for lack of memory.
redis.call('INCRBY', KEYS[1], 0)

local at, pushed, failure = 2, 0, nil
while at <= #ARGV do
  local last = at + 3 + ARGV[at + 3]
  local reply = redis.pcall(ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])], unpack(ARGV, at + 4, last))
  if type(reply) == 'table' and reply.err then
    failure = reply
    break
  end
  pushed = pushed + ARGV[at]
  at = last + 1
end

-- After a failure too, the marker counts exactly the messages that went in.
redis.call('INCRBY', KEYS[1], pushed)
return failure
