-- A key's credit. The hosts know how much was granted, and the key's hash counts what is spent. Its
-- field `credits` has an "ID SPENT KEPT" for each credit that some host may still use.
--
-- `seen_spent` is what the host last heard. It counts only if Redis has lost its own figure.
local function open_credit(id, granted, seen_spent, left)
    local MARGIN = 60e6 -- allows for the time until a grant that extends the credit gets here
    local credit, others, kept = { spent = seen_spent }, {}, 0

    for text in string.gmatch(redis.call('HGET', key, 'credits') or '', '[^;]+') do
        local listed_id, spent, listed_kept = string.match(text, '(%d+) (%d+) (%d+)')
        if tonumber(listed_id) == id then
            credit.spent, kept = tonumber(spent), tonumber(listed_kept)
        else
            others[text] = tonumber(listed_kept)
        end
    end

    function credit.left()
        return max(granted - credit.spent, 0)
    end

    -- The hash must outlive the credit. Returns whether the record must be written.
    function credit.write(record, now, has_changed)
        if (credit.spent == 0 and kept == 0) or (not has_changed and kept > now + left + MARGIN / 2) then
            return has_changed
        end
        kept = max(kept, now + left + MARGIN)
        record.kept = max(record.kept, kept)

        local texts = { digits(id) .. ' ' .. digits(credit.spent) .. ' ' .. digits(kept) }
        for text, other_kept in pairs(others) do
            texts[#texts + 1] = other_kept > now and text or nil
        end
        redis.call('HSET', key, 'credits', table.concat(texts, ';'))
        return true
    end

    return credit
end

