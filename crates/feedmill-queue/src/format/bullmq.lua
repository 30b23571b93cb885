-- Adds a BullMQ job, whose hash is `key`. Returns an error only if the job was not added.
local function add(_, key, id, name, data, opts, timestamp)
  local wait, paused, meta, marker, events, counter = unpack(KEYS, 2, 7)
  local exists = redis.pcall('EXISTS', key)
  if exists ~= 0 then
    return exists
  end
  local state = redis.pcall('HMGET', meta, 'paused', 'version', 'opts.maxLenEvents')
  if state.err then
    return state
  end

  -- Resuming in version 5 replaces the list `wait` with `paused`. Later versions take jobs from both.
  local major = tonumber((state[2] or ''):match('^bullmq:(%d+)')) or 5
  local pushed = redis.pcall('LPUSH', state[1] and major < 6 and paused or wait, id)
  if type(pushed) == 'table' then
    return pushed
  end
  -- The hash comes second, since one without its id in a list would make the next try skip the job.
  local stored = redis.pcall('HSET', key, 'name', name, 'data', data, 'opts', opts, 'timestamp', timestamp, 'delay', 0, 'priority', 0)
  if type(stored) == 'table' then
    return stored
  end

  -- The rest only wakes workers and informs dashboards.
  redis.pcall('INCR', counter)
  if not state[1] then
    redis.pcall('ZADD', marker, 0, '0')
  end
  redis.pcall('XADD', events, '*', 'event', 'added', 'jobId', id, 'name', name)
  redis.pcall('XADD', events, 'MAXLEN', '~', state[3] or 10000, '*', 'event', 'waiting', 'jobId', id)
end
