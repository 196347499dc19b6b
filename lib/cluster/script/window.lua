-- The two fixed windows and the sliding counter. `used` belongs to the window that ends at `ends`.

local function window_limiter(record, now)
    local limiter = {}

    function limiter.used()
        return record.used
    end

    function limiter.wait()
        return record.ends - now
    end

    function limiter.reset()
        return record.used > 0 and record.ends - now or 0
    end

    function limiter.charge(amount)
        record.used = min(record.used + amount, LARGEST)
    end

    function limiter.refund(amount)
        record.previous = max(record.previous - max(amount - record.used, 0), 0)
        record.used = max(record.used - amount, 0)
    end

    function limiter.give_back(amount, at)
        if at >= (record.starts or record.ends - record.period) then
            record.used = max(record.used - amount, 0)
        elseif at >= record.ends - 2 * record.period then
            record.previous = max(record.previous - amount, 0)
        end
    end

    return limiter
end

function algorithms.fixed(record, now)
    if now >= record.ends then
        record.used, record.ends = 0, round_down(now, record.period) + record.period
    end
    if calendar and calendar.period == record.period then
        record.starts, record.ends = calendar.starts, calendar.ends
    end
    return window_limiter(record, now)
end

function algorithms.anchored(record, now)
    if now >= record.ends or record.used == 0 then
        record.used, record.ends = 0, now + record.period
    end
    return window_limiter(record, now)
end

function algorithms.counter(record, now)
    if now >= record.ends then
        record.previous = now < record.ends + record.period and record.used or 0
        record.used, record.ends = 0, round_down(now, record.period) + record.period
    end

    local limiter, left = window_limiter(record, now), record.ends - now

    function limiter.used()
        return round_down(scale(record.previous, left, record.period), TOKEN) + record.used
    end

    -- The largest time left in the window at which the weighted `previous` is at most `room`.
    local function most_left(previous, room)
        local bound, rest = scale(round_down(room, TOKEN) + TOKEN, record.period, previous)
        return min(rest == 0 and bound - 1 or bound, record.period)
    end

    function limiter.wait(room)
        if record.used <= room then
            return left - most_left(record.previous, room - record.used)
        end
        return left + record.period - most_left(record.used, room)
    end

    function limiter.reset()
        if record.used > 0 then
            return left + record.period
        end
        return record.previous > 0 and left or 0
    end

    return limiter
end
