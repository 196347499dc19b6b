-- The entry point: take back returned tokens, charge credit, run the request, then grant a lease.

local CHECK, PEEK, CHARGE, REFUND, RESET, UNDO = 1, 2, 3, 4, 5, 6

if #ARGV == 0 then
    redis.call('HSET', key, 'probe', 1)
    redis.call('PEXPIRE', key, 1000)
    return { tonumber(redis.call('TIME')[1]) }
end

local function numbers(first, last)
    if first <= last then
        return tonumber(ARGV[first]) or 0, numbers(first + 1, last)
    end
end

local kind, period, count, capacity, burst, action, cost, charged_at = numbers(1, 8)
local returned, leased_at, owed, host, report = numbers(9, 13)
local least, most, step, hosts = numbers(14, 17)
local limit = { kind = kind, period = period, count = count, capacity = capacity }

local credit = ARGV[22] and ARGV[22] ~= '0' and open_credit(numbers(22, 25))

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local first, stored
if action == RESET then
    first, stored = blank_record(limit, now), {}
else
    first, stored = read_record(limit, now)
end

-- If the clock steps back, as it can in a failover, an old window must not reopen.
now = max(now, first.at)

-- If the host's clock is so wrong that none of its windows is the current one, it calls again.
if ARGV[21] and ARGV[21] ~= '0' then
    for i = 18, 20 do
        local starts, ends = numbers(i, i + 1)
        if starts <= now and now < ends then
            calendar = { period = period, starts = starts, ends = ends }
        end
    end
    if not calendar then
        return { now }
    end
end

if action == RESET then
    redis.call('DEL', key)
end

local record, set = open_record(first, now), nil
if stored.records or not is_compatible(first, limit) then
    set = open_record_set(first, stored, now)
    if returned > 0 then
        set.return_lease(limit, returned, leased_at)
    end
    record = set.record_for(limit)
elseif returned > 0 and leased_at >= record.born then
    record.limiter.give_back(returned, leased_at)
end
record.kind, record.count, record.capacity = kind, count, capacity

local limiter, writes = record.limiter, returned > 0
local used_before = limiter.used()
if owed > 0 and record_report(host, report, now) then
    limiter.charge(owed)
    first.kept, writes = max(first.kept, now + REPORT_TTL), true
end

local is_decision = action == CHECK or action == PEEK
local shortfall = min(max(limiter.used() + cost - capacity, 0), cost)
local from_credit = credit and min(shortfall, credit.left()) or 0
local is_admitted = not is_decision or from_credit == shortfall
local retry, delay = 0, 0
if not is_admitted then
    retry = cost <= capacity and limiter.wait(capacity - cost) or -1
elseif is_decision and limiter.delay and burst < capacity and from_credit == 0 then
    delay = limiter.delay(cost, burst)
end

local refunded = 0
if cost > 0 and is_admitted and action ~= PEEK then
    -- Credit is spent last, so it is refunded first.
    local to_credit = credit and min(cost, credit.spent) or 0
    if action == CHECK or action == CHARGE then
        limiter.charge(cost - from_credit)
        to_credit = -from_credit
    elseif action == REFUND then
        local before = limiter.used()
        limiter.refund(cost - to_credit)
        refunded = before - limiter.used() + to_credit
    elseif action == UNDO and charged_at >= record.born then
        (limiter.undo or limiter.give_back)(cost - to_credit, charged_at)
    end
    if credit then
        credit.spent = credit.spent - to_credit
    end
    writes = true
end
if credit then
    writes = credit.write(first, now, writes or action == RESET)
end

local used, part, reset = limiter.used(), record.part, limiter.reset()
local spare = capacity - used
local next_token = min(round_down(max(spare, 0), TOKEN) + TOKEN, capacity)
local more = next_token > max(spare, 0) and limiter.wait(capacity - next_token) or 0

local granted = 0
if most > 0 and spare > 0 then
    granted = round_down(min(most, spare, max(least, math.floor(spare / (2 * hosts)))), step)
    limiter.charge(granted)
    spare, writes = spare - granted, writes or granted > 0
end

if set then
    set.write(record, limiter.used() - used_before)
elseif writes then
    write_record(record, stored, now)
end
return {
    is_admitted and 1 or 0, now, used, part, retry, reset, more, delay,
    capacity - used_before, spare, granted,
    max(record.born, record.starts or record.ends - record.period),
    record.ends, record.previous, record.used, refunded, credit and credit.left() or nil,
}
