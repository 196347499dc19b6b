-- A key's record is a Redis hash. It stores its limit, so that a call with another can migrate it.
-- `born` is its creation time, which distinguishes it from an earlier record that expired or was
-- reset. `kept` is the time until which it must exist to remember the hosts' reports.

local FIELDS = {
    'kind', 'period', 'count', 'born', 'at', 'used', 'part', 'ends', 'previous', 'head', 'tail', 'kept',
}

-- Indexed by the algorithm's number.
local FAMILIES = { [0] = 'bucket', 'bucket', 'fixed', 'anchored', 'log', 'counter' }

-- How long a host's last report is remembered, in case it is sent again.
local REPORT_TTL = 30e6

local function blank_record(limit, now)
    local record = {}
    for _, field in ipairs(FIELDS) do
        record[field] = limit[field] or 0
    end
    record.born, record.at = now, now
    return record
end

-- Returns the record and a copy of the stored fields, so that only changes are written.
local function read_record(limit, now)
    local values = redis.call('HMGET', key, unpack(FIELDS))
    if not values[1] then
        return blank_record(limit, now), {}
    end

    local record, stored = {}, {}
    for i, field in ipairs(FIELDS) do
        stored[field] = tonumber(values[i])
        record[field] = stored[field] or 0
    end
    return record, stored
end

local function open_limiter(record, now)
    local limiter = algorithms[FAMILIES[record.kind]](record, now)
    record.at = now
    return limiter
end

-- A bucket's usage and a log's entries are valid under any limit. If the window length or the
-- algorithm changes, the old usage is charged to a new record at the current time.
local function migrate_record(record, stored, old, limit, now)
    local family = FAMILIES[limit.kind]
    local is_compatible = family == FAMILIES[record.kind]
        and (family == 'bucket' or family == 'log' or limit.period == record.period)

    if is_compatible then
        if old.trim then
            old.trim()
        end
        record.kind, record.period, record.count = limit.kind, limit.period, limit.count
        record.part = 0
        return record, stored, open_limiter(record, now)
    end

    local used = old.used()
    redis.call('DEL', key)
    record = blank_record(limit, now)
    local limiter = open_limiter(record, now)
    limiter.charge(used)
    return record, {}, limiter
end

-- Returns whether the report is new. A host's first report deletes the expired ones of other hosts.
local function record_report(host, number, now)
    local field = 'host:' .. digits(host)
    local last = redis.call('HGET', key, field)
    if last and tonumber(string.match(last, '%d+')) >= number then
        return false
    end

    redis.call('HSET', key, field, digits(number) .. ' ' .. digits(now))
    local all = last and {} or redis.call('HGETALL', key)
    for i = 1, #all, 2 do
        if string.find(all[i], '^host:') and string.match(all[i + 1], ' (%d+)') + REPORT_TTL < now then
            redis.call('HDEL', key, all[i])
        end
    end
    return true
end

-- The key expires as soon as it holds no usage and no report that must be remembered.
local function write_record(record, stored, limiter, now)
    local ttl = max(limiter.reset(), record.kept - now)
    if ttl <= 0 then
        redis.call('DEL', key)
        return
    end
    if limiter.trim then
        limiter.trim()
    end

    local changes = { 'kind', record.kind }
    for _, field in ipairs(FIELDS) do
        if field ~= 'kind' and record[field] ~= (stored[field] or 0) then
            changes[#changes + 1], changes[#changes + 2] = field, digits(record[field])
        end
    end
    redis.call('HSET', key, unpack(changes))
    redis.call('PEXPIRE', key, digits(math.ceil(ttl / 1000) + 1))
end
