-- The overrides, credits and bans that hosts share. A call with one argument sends a host's changes
-- and returns those of the others. cluster/syncer/record_codec.h describes the lines.
--
-- One hash holds a log in which each record has only its latest entry:
--
--   epoch      when the hash was created, so that hosts notice that Redis has lost it
--   last       the number of the newest entry
--   NUMBER     an entry
--   i:DIGEST   the number of a record's entry
--   b:BLOCK    how many entries a block of 256 numbers still has, so that a reader skips the rest
--   collected  the block that was last searched for entries to delete
--
-- A sorted set would be simpler, but the ACL of release 1.0 allows only hash commands.
if #ARGV == 1 then
    local BLOCK, BLOCKS_PER_CALL = 256, 4
    local clock = redis.call('TIME')
    local now = clock[1] * 1e6 + clock[2]
    local stored = redis.call('HMGET', key, 'epoch', 'last', 'collected')
    local epoch, last = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0
    local next_line = string.gmatch(ARGV[1], '[^\n]+')
    local known_epoch, cursor = string.match(next_line(), '(%d+) (%d+)')
    local reply = { '' }

    local function block_of(number)
        return math.floor(number / BLOCK)
    end

    local function get_range(prefix, first, final)
        local fields = {}
        for number = first, final do
            fields[#fields + 1] = prefix .. digits(number)
        end
        return redis.call('HMGET', key, unpack(fields))
    end

    local function count_in_block(number, change)
        local field = 'b:' .. digits(block_of(number))
        local count = (tonumber(redis.call('HGET', key, field)) or 0) + change
        if count > 0 then
            redis.call('HSET', key, field, count)
        else
            redis.call('HDEL', key, field)
        end
    end

    local function remove(number)
        redis.call('HDEL', key, digits(number))
        count_in_block(number, -1)
    end

    -- Returns the record's index field, version, time to keep until, and base version.
    local function parse(entry)
        local id, version, kept, base = string.match(entry, '^(%S+) (%d+) (%d+) (%-?%d+)')
        return 'i:' .. redis.sha1hex(id), tonumber(version), tonumber(kept), tonumber(base)
    end

    -- The later version wins. An entry with a base wins only if it was made from the current one.
    local function store(entry)
        local index, version, _, base = parse(entry)
        local number = tonumber(redis.call('HGET', key, index))
        local current = number and redis.call('HGET', key, digits(number))
        if current then
            local _, current_version = parse(current)
            if version <= current_version or (base >= 0 and base ~= current_version) then
                return current
            end
            remove(number)
        end
        last, epoch = last + 1, epoch > 0 and epoch or now
        redis.call('HSET', key, digits(last), entry, index, digits(last), 'last', digits(last),
            'epoch', digits(epoch))
        count_in_block(last, 1)
        return entry
    end

    -- Returns the first block from `block` on that has entries, or the one after those it tried.
    local function next_block(block)
        local final = min(block + BLOCK - 1, block_of(last))
        for i, count in ipairs(get_range('b:', block, final)) do
            if count then
                return block + i - 1
            end
        end
        return final + 1
    end

    local function collect()
        local block = (tonumber(stored[3]) or -1) + 1
        block = next_block(block <= block_of(last) and block or 0)
        for i, entry in ipairs(get_range('', block * BLOCK, (block + 1) * BLOCK - 1)) do
            if entry then
                local index, _, kept = parse(entry)
                if kept > 0 and kept < now then
                    redis.call('HDEL', key, index)
                    remove(block * BLOCK + i - 1)
                end
            end
        end
        redis.call('HSET', key, 'collected', digits(block))
    end

    -- Redis may also have lost the latest entries, as in a failover. A new epoch tells the hosts.
    cursor = tonumber(known_epoch) == epoch and tonumber(cursor) or 0
    if cursor > last then
        cursor, epoch = 0, now
        redis.call('HSET', key, 'epoch', digits(epoch))
    end

    for entry in next_line do
        reply[#reply + 1] = store(entry)
    end
    if #reply > 1 then
        collect()
    end

    for _ = 1, BLOCKS_PER_CALL do
        if cursor < last then
            local first = max(next_block(block_of(cursor + 1)) * BLOCK, cursor + 1)
            cursor = min((block_of(first) + 1) * BLOCK - 1, last)
            for _, entry in ipairs(first <= cursor and get_range('', first, cursor) or {}) do
                reply[#reply + 1] = entry or nil
            end
        end
    end

    reply[1] = table.concat({ digits(now), digits(epoch), digits(cursor), digits(last) }, ' ')
    return reply
end

