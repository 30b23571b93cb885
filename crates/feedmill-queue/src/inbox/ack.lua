-- Removes commands from the list KEYS[1], each only if its place is the oldest, which KEYS[2] holds.
-- So a repeated call never takes a later command that has the same text.
--
-- ARGV: the end where the oldest is, then each command's place and text.

local direction = ARGV[1] == 'LEFT' and 1 or -1
for at = 2, #ARGV, 2 do
  if redis.call('GET', KEYS[2]) == ARGV[at] then
    -- A full Redis lets a script write once it has removed.
    redis.call('LREM', KEYS[1], direction, ARGV[at + 1])
    redis.call('INCR', KEYS[2])
  end
end
