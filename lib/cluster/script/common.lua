-- The files of this folder are joined into one script, which is every call on a key in Redis.
-- cluster/lease/script_args.h says what it takes and returns.
--
-- Amounts are in thousandths and times in microseconds. All are whole and below 2^53, so the doubles
-- that hold them are exact.

local TOKEN = 1000
local LARGEST = 4e15
local min, max, fmod = math.min, math.max, math.fmod
local key = KEYS[1]

-- Each takes a key's record, brings it up to `now`, and returns the functions that read and charge
-- it: used, wait, reset, charge, refund and give_back; and perhaps undo, delay and trim.
-- `wait` takes what `used` must fall to.
local ledgers = {}

local function round_down(amount, step)
    return amount - fmod(amount, step)
end

-- Redis would write some round numbers with an exponent.
local function digits(number)
    return string.format('%d', number)
end

-- The quotient and remainder of a * b / c, also where the product is too large for a double.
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
