-- Runs the writes of a batch of messages and advances the marker past them, if the marker equals ARGV[1].
-- Returns nil on success, the marker if it has another value, or the error of a write that failed.
--
-- KEYS[1] is the marker. The rest of ARGV lists the writes. Each consists of a flag (1 if the write completes
-- a message, otherwise 0), the command, the index of its key, the number of arguments, and the arguments.
-- The command `add` is a function that the format has put before this script.

-- The marker is compared as text, because Lua's numbers are floats and could lose precision.
local marker = redis.call('GET', KEYS[1]) or '0'
if marker ~= ARGV[1] then
  return marker
end

-- Redis rolls nothing back, so check that the marker can be written before pushing anything. This write also
-- keeps Redis from stopping the script later for lack of memory, which it does only at the first write.
redis.call('INCRBY', KEYS[1], 0)

local at, pushed, failure = 2, 0, nil
while at <= #ARGV do
  local last = at + 3 + ARGV[at + 3]
  local write = ARGV[at + 1] == 'add' and add or redis.pcall
  local reply = write(ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])], unpack(ARGV, at + 4, last))
  if type(reply) == 'table' and reply.err then
    failure = reply
    break
  end
  pushed = pushed + ARGV[at]
  at = last + 1
end

-- Advance the marker even after an error, so that it counts exactly the messages that were pushed.
redis.call('INCRBY', KEYS[1], pushed)
return failure
