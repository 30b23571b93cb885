-- Removes commands from the list KEYS[1]. KEYS[2] holds the position of the oldest command, and a command is
-- removed only if it has that position. A repeated call therefore never removes a later command with the same
-- text.
--
-- ARGV: the end of the list that has the oldest command, then each command's position and text.

local direction = ARGV[1] == 'LEFT' and 1 or -1
for at = 2, #ARGV, 2 do
  if redis.call('GET', KEYS[2]) == ARGV[at] then
    -- LREM comes first because, when Redis is out of memory, it lets a script write only after a removal.
    redis.call('LREM', KEYS[1], direction, ARGV[at + 1])
    redis.call('INCR', KEYS[2])
  end
end
