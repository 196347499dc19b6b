-- While hosts have incompatible limits for a key, it has one record for each. Converting a single
-- record at every call would renew old charges for ever, or forget those of the longer period.
--
--   (A) A host decides by the record for its own limit. Usage is converted only to create it.
--   (B) What a host charges is also charged to the other records, where it counts as `foreign`.
--   (C) A credit from another limit removes no more than the foreign usage. So the usage never
--       falls below what the hosts with this limit have charged.
--   (D) Release 1.0 uses only the first record, and converts it if its limit is incompatible. So
--       that record keeps its limit while any host uses it. Comparing it with its copy in the list
--       shows what 1.0 hosts have charged since.
--
-- The hash field `records` lists them all as "NUMBER NUMBER ...;NUMBER NUMBER ...". `called` is when
-- a host with the record's limit last called, and `level` is the usage at the last write.
--
-- Redis creates a script's functions anew in every call. These are nested, so that a key with one
-- record does not pay for them.

local function open_record_set(first, stored, now)
    local RECORDS_MAX = 4
    local RECORD_IDLE_MIN = 60e6 -- a record outlives its last call by at least this long
    local LISTED_FIELDS = { 'capacity', 'called', 'foreign', 'level', unpack(FIELDS) }
    local set, records = {}, { first }

    local function find_record(limit)
        for _, record in ipairs(records) do
            if is_compatible(record, limit) then
                return record
            end
        end
    end

    local function last_called()
        local last = records[1]
        for _, record in ipairs(records) do
            last = record.called >= last.called and record or last
        end
        return last
    end

    -- The part of `amount` that falls in one period, if it was spread evenly over `elapsed`.
    local function share_of_period(record, amount, elapsed)
        return elapsed > record.period and scale(amount, record.period, elapsed) or amount
    end

    -- Foreign usage is taken to expire first, which is the safe choice for (C).
    local function expire_foreign(record)
        local used = record.limiter.used()
        record.foreign = max(min(record.foreign - max(record.level - used, 0), used), 0)
    end

    -- A negative amount is a credit. A window forgets any debt when it ends. A bucket's debt and a
    -- log's entries would grow for as long as the other limit is higher, so they stop when full.
    local function add_foreign(record, amount)
        local limiter = record.limiter

        if amount < 0 then
            amount = -min(-amount, record.foreign) -- (C)
            limiter.refund(-amount)
        else
            amount = record.ends > 0 and amount or min(amount, max(record.capacity - limiter.used(), 0))
            limiter.charge(amount)
        end
        record.foreign = record.foreign + amount
    end

    -- Passes on a change in the usage of `origin`, made over the last `elapsed` microseconds. (B)
    local function share_change(origin, amount, elapsed)
        for _, record in ipairs(records) do
            if record ~= origin and amount ~= 0 then
                add_foreign(record, amount > 0 and share_of_period(record, amount, elapsed) or amount)
            end
        end
    end

    -- The logs of one key number their entries in separate ranges.
    local function free_log_index()
        local RANGE, taken, index = 2 ^ 40, {}, 0

        for _, record in ipairs(records) do
            if family_of(record) == 'log' then
                taken[round_down(record.head, RANGE)] = true
            end
        end
        while taken[index] do
            index = index + RANGE
        end
        return index
    end

    -- Creates the record for `limit` from the usage in `source`. Only logs know when each charge was
    -- made. Otherwise the usage becomes one charge at the current time. A bucket's usage is a
    -- backlog, which counts in full, but a longer window's has been spread over that window. (A)
    local function add_record(source, limit)
        local record = blank_record(limit, now)

        if family_of(record) == 'log' then
            record.head = free_log_index()
            record.tail = record.head
        end
        local limiter = open_record(record, now).limiter
        if limiter.append and source.limiter.each_entry then
            source.limiter.each_entry(record.period, limiter.append)
        else
            local elapsed = family_of(source) == 'bucket' and 0 or min(source.period, now - source.born)
            limiter.charge(share_of_period(record, source.limiter.used(), elapsed))
        end
        record.foreign = limiter.used()
        records[#records + 1] = record
        return record
    end

    local function remove_record(index)
        local record = table.remove(records, index)

        if record.limiter.clear then
            record.limiter.clear()
        end
        records[1].kept = max(records[1].kept, record.kept)
    end

    -- The time after which a record that was full is certain to be empty.
    local function lifetime(record)
        return 2 * record.period * max(record.capacity / max(record.count, 1), 1)
    end

    -- Removes the records that no host uses any more, and then the idlest one if there are too many.
    -- A record stays for the others' lifetimes too, so that no charge is converted back and forth.
    local function remove_idle_records(own)
        local idle_limit, idlest = RECORD_IDLE_MIN, nil

        for _, record in ipairs(records) do
            idle_limit = max(idle_limit, lifetime(record))
        end
        for i = #records, 1, -1 do
            if now - records[i].called > idle_limit then
                remove_record(i)
            end
        end
        for i, record in ipairs(records) do
            if record ~= own and (not idlest or record.called < records[idlest].called) then
                idlest = i
            end
        end
        if #records > RECORDS_MAX then
            remove_record(idlest)
        end
    end

    -- Brings the records up to date with the calls of 1.0 hosts. A log's copy cannot be opened,
    -- because its entries may be gone, but its running total is enough. (D)
    local function catch_up(copy)
        local elapsed = now - copy.at
        local called = stored.at > copy.at and stored.at or copy.called
        local charged = family_of(first) == 'log' and first.used - copy.used
            or first.limiter.used() - open_record(copy, now).limiter.used()

        first.capacity, first.called = copy.capacity, called
        first.foreign, first.level = copy.foreign, copy.level + charged
        expire_foreign(first)
        share_change(first, charged, elapsed)
    end

    local function parse_record(text)
        local record, next_number = {}, string.gmatch(text, '%S+')
        for _, field in ipairs(LISTED_FIELDS) do
            record[field] = tonumber(next_number())
        end
        return record
    end

    local function format_record(record)
        local numbers = {}
        for i, field in ipairs(LISTED_FIELDS) do
            numbers[i] = digits(record[field])
        end
        return table.concat(numbers, ' ')
    end

    local function read_list(list)
        local next_text = string.gmatch(list, '[^;]+')
        local copy = parse_record(next_text())

        for text in next_text do
            local record = open_record(parse_record(text), now)
            expire_foreign(record)
            records[#records + 1] = record
        end
        if is_compatible(copy, first) then
            catch_up(copy)
        end

        -- A 1.0 host converts a bucket or log in place, which can make another record redundant.
        for i = #records, 2, -1 do
            if is_compatible(records[i], first) then
                remove_record(i)
            end
        end
    end

    -- If `limit` has no record yet, the lease was taken under the previous one. A lease that is
    -- older than its record can only be in it as foreign usage.
    function set.return_lease(limit, amount, leased_at)
        local record = find_record(limit) or last_called()
        local before = record.limiter.used()

        if leased_at >= record.born then
            record.limiter.give_back(amount, leased_at)
        else
            add_foreign(record, -amount)
        end
        share_change(record, record.limiter.used() - before, 0)
    end

    function set.record_for(limit)
        local record = find_record(limit) or add_record(last_called(), limit)

        record.capacity, record.called = limit.capacity, now
        return record
    end

    -- `change` is how much this call has raised the usage of `own`.
    function set.write(own, change)
        share_change(own, change, 0)
        remove_idle_records(own)
        if #records == 1 then
            return write_record(own, stored, now)
        end

        -- The first record keeps the hash, even if a 1.0 host is the last to write it.
        local texts = {}
        for _, record in ipairs(records) do
            records[1].kept = max(records[1].kept, now + record.limiter.reset())
        end
        for i, record in ipairs(records) do
            if record.limiter.trim then
                record.limiter.trim()
            end
            record.level = record.limiter.used()
            texts[i] = format_record(record)
        end
        write_record(records[1], stored, now, table.concat(texts, ';'))
    end

    first.capacity, first.called, first.foreign = first.count, stored.at, 0
    if stored.records then
        read_list(stored.records)
    else
        first.capacity = tonumber(redis.call('HGET', key, 'capacity')) or first.count
    end
    return set
end
