-- A key is one Redis hash. Its first record is stored in FIELDS, one hash field each. The field
-- `records` exists only if there are more, and `capacity` is read only to begin that list; see
-- record_set.lua.

-- How long a host's last report is remembered, in case it is sent again.
local REPORT_TTL = 30e6

-- Returns the first record, and a copy of the stored fields so that only changes are written.
local function read_record(limit, now)
    local values = redis.call('HMGET', key, 'records', unpack(FIELDS))
    if not values[2] then
        return blank_record(limit, now), {}
    end

    local record, stored = {}, { records = values[1] }
    for i, field in ipairs(FIELDS) do
        stored[field] = tonumber(values[i + 1])
        record[field] = stored[field] or 0
    end
    return record, stored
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
local function write_record(record, stored, now, list)
    local limiter = record.limiter
    local ttl = max(limiter.reset(), record.kept - now)
    if ttl <= 0 then
        redis.call('DEL', key)
        return
    end
    if limiter.trim then
        limiter.trim()
    end

    local changes = { 'kind', record.kind }
    if list then
        changes[3], changes[4] = 'records', list
    elseif stored.records or (not stored.at and record.capacity ~= record.count) then
        changes[3], changes[4] = 'capacity', digits(record.capacity)
    end
    if stored.records and not list then
        redis.call('HDEL', key, 'records')
    end
    for _, field in ipairs(FIELDS) do
        if field ~= 'kind' and record[field] ~= (stored[field] or 0) then
            changes[#changes + 1], changes[#changes + 2] = field, digits(record[field])
        end
    end
    redis.call('HSET', key, unpack(changes))
    redis.call('PEXPIRE', key, digits(math.ceil(ttl / 1000) + 1))
end
