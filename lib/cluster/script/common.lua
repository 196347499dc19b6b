-- Constants and arithmetic. The files of this folder are concatenated into the one script that
-- ratemap runs in Redis. cluster/lease/script_args.h describes its arguments and reply.
--
-- Amounts are in thousandths of a token and times in microseconds. All are integers below 2^53, so
-- Lua's doubles hold them exactly.

local TOKEN = 1000
local LARGEST = 4e15
local min, max, fmod = math.min, math.max, math.fmod
local key = KEYS[1]

-- Each algorithm advances a key's record to `now` and returns a limiter: a table with the functions
-- used, wait, reset, charge, refund and give_back. A bucket also has undo and delay, and a log has
-- append, each_entry, trim and clear. wait(target) returns the time until used() falls to `target`.
local algorithms = {}

-- The current window of a caller whose limit follows a calendar: its period, starts and ends.
local calendar

local function round_down(amount, step)
    return amount - fmod(amount, step)
end

-- Formats an integer. Redis would otherwise write some round numbers with an exponent.
local function digits(number)
    return string.format('%d', number)
end

-- The quotient and remainder of a * b / c, even if the product is too large for a double.
local function scale(a, b, c)
    if a * b < 2 ^ 53 then
        local rest = fmod(a * b, c)
        return (a * b - rest) / c, rest
    end

    local quotient, rest = 0, 0
    local rest_of_a = fmod(a, c)
    local quotient_of_a = (a - rest_of_a) / c
    while b > 0 do
        if fmod(b, 2) == 1 then
            quotient, rest = quotient + quotient_of_a, rest + rest_of_a
            if rest >= c then
                quotient, rest = quotient + 1, rest - c
            end
        end
        b = math.floor(b / 2)
        quotient_of_a, rest_of_a = 2 * quotient_of_a, 2 * rest_of_a
        if rest_of_a >= c then
            quotient_of_a, rest_of_a = quotient_of_a + 1, rest_of_a - c
        end
    end
    return quotient, rest
end
