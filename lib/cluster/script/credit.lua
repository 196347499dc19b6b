-- A key's credit. The hosts know how much was granted, and the key's hash counts what is spent.
local function open_credit(id, granted, left)
    local field = 'credit:' .. digits(id)
    local credit = { spent = tonumber(redis.call('HGET', key, field)) or 0 }

    function credit.left()
        return max(granted - credit.spent, 0)
    end

    -- The hash must outlive the credit. Returns whether there is anything to keep.
    function credit.write(record, now)
        if credit.spent == 0 then
            redis.call('HDEL', key, field)
            return false
        end
        redis.call('HSET', key, field, digits(credit.spent))
        record.kept = max(record.kept, now + left + 1e6)
        return true
    end

    return credit
end

