-- The token bucket and the leaky bucket. The exact usage at time `at` is used - part / period.

function algorithms.bucket(record, now)
    local limiter = {}

    function limiter.refund(amount)
        record.used = max(record.used - amount, 0)
        if record.used == 0 then
            record.part = 0
        end
    end

    local drained, part = scale(now - record.at, record.count, record.period)
    record.part = record.part + part
    if record.part >= record.period then
        drained, record.part = drained + 1, record.part - record.period
    end
    limiter.refund(drained)

    local function wait_for_debt(target)
        if record.used <= target then
            return 0
        elseif record.count == 0 then
            return LARGEST
        end
        local wait, rest = scale(record.used - target, record.period, record.count)
        return min(wait + math.ceil((rest - record.part) / record.count), LARGEST)
    end

    function limiter.used()
        return record.used
    end

    limiter.wait = wait_for_debt

    function limiter.reset()
        return wait_for_debt(0)
    end

    function limiter.delay(cost, burst)
        return wait_for_debt(burst - cost)
    end

    function limiter.charge(amount)
        record.used = min(record.used + amount, LARGEST)
    end

    limiter.give_back = limiter.refund

    -- The refill since the charge may already have repaid it, so only the rest is refunded.
    function limiter.undo(amount, at)
        limiter.refund(max(amount - scale(max(now - at, 0), record.count, record.period), 0))
    end

    return limiter
end
