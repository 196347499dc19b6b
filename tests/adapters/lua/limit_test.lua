-- The classes of ratemap.limit, against the arithmetic that resty.limit documents. The clock stands
-- still until the test moves it.

local conn = require("ratemap.limit.conn")
local count = require("ratemap.limit.count")
local lu = require("luaunit")
local req = require("ratemap.limit.req")

local URL = "ratemap://" .. os.getenv("FOLDER") .. "/region?keys=100&clock=system"

local now_ms = 1600000000000 + (_VERSION == "Lua 5.1" and 0 or 2 ^ 30)

local function advance(milliseconds)
  now_ms = now_ms + milliseconds
  local file, bytes = assert(io.open(os.getenv("FROZEN_CLOCK"), "r+b")), {}
  for index = 1, 8 do
    bytes[index] = string.char(math.floor(now_ms / 256 ^ (index - 1)) % 256)
  end
  file:write(table.concat(bytes))
  file:close()
end

local tests = {}

function tests.setUp()
  advance(0)
  math.randomseed(1)
end

function tests.test_req_delays_by_the_excess_and_rejects_above_the_burst()
  for _, settings in ipairs({ { 200, 100 }, { 8, 3 }, { 0.5, 2 }, { 10, 0 } }) do
    local rate, burst = settings[1], settings[2]
    local limiter, backlog, rejected = req.new(URL, rate, burst), 0, 0
    for _ = 1, 2000 do
      local step, commit = math.random(0, math.floor(1000 / rate)), math.random(4) > 1
      advance(step)
      backlog = math.max(backlog - step * rate, 0) -- in thousandths, so that it is exact
      local delay, excess = limiter:incoming("k", commit)
      if backlog > burst * 1000 then
        lu.assertEquals({ delay, excess }, { nil, "rejected" })
        rejected = rejected + 1
      else
        lu.assertAlmostEquals(delay, backlog / 1000 / rate, 1e-6)
        lu.assertAlmostEquals(excess, backlog / 1000, 1e-3)
        backlog = backlog + (commit and 1000 or 0)
      end
    end
    lu.assertTrue(rejected > 0)
  end
end

function tests.test_req_uncommit_gives_a_request_back_and_a_new_rate_applies()
  local limiter = req.new(URL, 1, 0)
  lu.assertEquals(limiter:incoming("back", true), 0)
  lu.assertTrue(limiter:uncommit("back"))
  lu.assertEquals(limiter:incoming("back", true), 0)
  limiter:set_rate(4)
  limiter:set_burst(1)
  lu.assertEquals({ limiter:incoming("new", true), (limiter:incoming("new", true)) }, { 0, 0.25 })
  lu.assertError(req.new, URL, 0, 1)
end

function tests.test_count_has_a_window_from_the_first_request()
  local limiter = count.new(URL, 3, 60)
  for _ = 1, 2 do
    lu.assertEquals({ limiter:incoming("k") }, { 0, 2 })
    for remaining = 2, 0, -1 do
      lu.assertEquals({ limiter:incoming("k", true) }, { 0, remaining })
    end
    lu.assertEquals(limiter:uncommit("k"), 1)
    advance(59999)
    lu.assertEquals({ limiter:incoming("k", true) }, { 0, 0 })
    lu.assertEquals({ limiter:incoming("k", true) }, { nil, "rejected" })
    advance(1)
  end
end

function tests.test_conn_delays_above_the_maximum_and_rejects_above_the_burst()
  local limiter = conn.new(URL, 2, 3, 0.5)
  lu.assertEquals({ limiter:incoming("k") }, { 0, 1 })
  lu.assertFalse(limiter:is_committed())
  for number, delay in ipairs({ 0, 0, 0.5, 0.5, 1 }) do
    lu.assertEquals({ limiter:incoming("k", true) }, { delay, number })
    lu.assertTrue(limiter:is_committed())
  end
  lu.assertEquals({ limiter:incoming("k", true) }, { nil, "rejected" })
  lu.assertFalse(limiter:is_committed())

  lu.assertEquals(limiter:leaving("k", 1.5), 4)
  lu.assertEquals({ limiter:incoming("k", true) }, { 2, 5 })
  for left = 4, 0, -1 do
    lu.assertEquals(conn.new(URL, 2, 3, 1):leaving("k"), left)
  end
  lu.assertEquals({ limiter:leaving("k") }, { nil, "not found" })
end

function tests.test_a_failure_names_its_cause()
  for _, limiter in ipairs({
    req.new("a b", 1, 1),
    count.new("a b", 1, 1),
    conn.new("a b", 1, 1, 1),
  }) do
    local delay, message = limiter:incoming("k", true)
    lu.assertNil(delay)
    lu.assertStrContains(message, "region")
  end
end

local runner = lu.LuaUnit.new()
runner:runSuiteByInstances({ { "limit", tests } })
os.exit(runner.result.notSuccessCount)
