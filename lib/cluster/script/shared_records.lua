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
    local BLOCK, BLOCKS_PER_CALL, WRITERS_MAX, AFTER_UNBAN = 256, 4, 8, 16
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

    local VERSION, KEPT, BASE, WRITERS, FLAGS, END, STEP = 2, 3, 4, 5, 6, 7, 9

    local function split(text, pattern)
        local parts = {}
        for part in string.gmatch(text, pattern) do
            parts[#parts + 1] = part
        end
        return parts
    end

    local function index_of(id)
        return 'i:' .. redis.sha1hex(id)
    end

    local function is_automatic(fields)
        return string.find(fields[1], '^3:') and fields[STEP] ~= '0'
    end

    local function follows_unban(fields)
        return fields[END] == '1' or fields[FLAGS] % (2 * AFTER_UNBAN) >= AFTER_UNBAN
    end

    -- A host may start an automatic ban before it hears of an operator's longer one.
    local function outlasts(manual, automatic)
        return is_automatic(automatic) and not is_automatic(manual) and not follows_unban(automatic)
            and (manual[END] == '0' or tonumber(manual[END]) >= tonumber(automatic[END]))
    end

    -- Returns the fields that replace `old`, if any. The later version wins, but a credit only if it
    -- was made from the current one. A winner with the earlier version gets a new one.
    local function replacement(old, new)
        local is_later = tonumber(new[VERSION]) > tonumber(old[VERSION])

        if new[BASE] ~= '-1' then
            local writers = split(new[WRITERS] .. ',' .. old[WRITERS], '[^,]+')
            new[WRITERS] = table.concat(writers, ',', 1, min(#writers, WRITERS_MAX))
            return is_later and new[BASE] == old[VERSION] and new
        end

        local earlier, later = is_later and old or new, is_later and new or old
        if outlasts(earlier, later) then
            earlier[VERSION] = digits(later[VERSION] + 1)
            return earlier
        end

        -- A host that has missed the end of an operator's ban must not bring that back.
        if is_automatic(new) and not follows_unban(new) and (follows_unban(old) or not is_automatic(old)) then
            new[FLAGS] = digits(new[FLAGS] + AFTER_UNBAN)
        end

        -- An entry must not be deleted before the one that it has replaced would have been.
        if new[KEPT] ~= '0' then
            new[KEPT] = digits(max(tonumber(new[KEPT]), tonumber(old[KEPT])))
        end
        return is_later and new
    end

    -- Returns the record's entry, whether or not it has changed.
    local function store(entry)
        local index = index_of(string.match(entry, '%S+'))
        local number = tonumber(redis.call('HGET', key, index))
        local current = number and redis.call('HGET', key, digits(number))
        if current then
            local fields = replacement(split(current, '%S+'), split(entry, '%S+'))
            if not fields then
                return current
            end
            entry = table.concat(fields, ' ')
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
                local id, kept = string.match(entry, '^(%S+) %d+ (%d+)')
                if kept ~= '0' and tonumber(kept) < now then
                    redis.call('HDEL', key, index_of(id))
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

    local is_caught_up = cursor == last
    for entry in next_line do
        reply[#reply + 1] = store(entry)
    end
    if #reply > 1 then
        collect()
    end
    cursor = is_caught_up and last or cursor

    -- The reply is kept short, because checks wait behind it.
    for _ = 1, BLOCKS_PER_CALL do
        if cursor < last and #reply <= BLOCK / 2 then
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

