-- The limiter in a plain interpreter. It runs in a scratch folder.

local lu = require("luaunit")
local ratemap = require("ratemap")

local TWO = "[policy two]\nalgorithm = sliding-log\nlimit = 2/h\nkeys = 100\n"
local ONE = "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\nkeys = 100\n"

local files = 0

local function policy_file(text)
  files = files + 1
  local path = ("limits-%d.ini"):format(files)
  local file = assert(io.open(path, "w"))
  file:write("[ratemap]\nregion = ", os.getenv("FOLDER"), "/region-", files, "\n", text)
  file:close()
  return path
end

local function open(text)
  return assert(ratemap.open(policy_file(text)))
end

local function assert_fails(pattern, result, message)
  lu.assertNil(result)
  lu.assertStrContains(message, pattern)
end

local tests = {}

function tests.test_a_decision_has_the_figures_and_the_headers()
  local limiter = open(TWO)
  local first = limiter:check("two", "a\0b")
  lu.assertEquals(
    { first.allowed, first.reason, first.policy, first.limit, first.remaining },
    { true, "ok", "two", 2, 1 }
  )
  lu.assertEquals({ first.retry_after, first.delay, first.debt }, { 0, 0, 0 })
  lu.assertAlmostEquals(first.reset_after, 3600, 60)
  lu.assertNil(first.unknown)

  local denied = limiter:check("two", "a\0b", 2)
  lu.assertEquals({ denied.allowed, denied.reason }, { false, "limit" })
  lu.assertAlmostEquals(tonumber(denied.headers["Retry-After"]), 3600, 60)
  lu.assertEquals(limiter:check("two", "a\0c", 2).allowed, true)
  lu.assertEquals(limiter:check("two", "a", 3).retry_after, math.huge)
end

function tests.test_peek_charge_refund_and_reset()
  local limiter = open("[policy p]\nlimit = 2/d\nalgorithm = fixed-window\nalign = first-request\n")
  lu.assertEquals(limiter:peek("p", 7).headers["X-RateLimit-Remaining"], "2")
  lu.assertEquals(limiter:charge("p", "7", 5).debt, 3)
  lu.assertEquals(limiter:refund("p", "7", 4).remaining, 1)
  lu.assertTrue(limiter:reset("p", "7"))
  lu.assertEquals(limiter:check("p", 7).remaining, 1)
end

function tests.test_check_all_charges_all_or_nothing_even_with_the_most_and_longest_keys()
  local limiter, checks = open(TWO .. "[policy big]\nlimit = 1/h\n"), {}
  for number = 1, 256 do
    checks[number] = { "big", ("k"):rep(4000) .. number }
  end
  checks[256] = { "two", "a", 3 }
  lu.assertFalse(limiter:check_all(checks).allowed)
  checks[256] = { "two", "a", 2 }
  lu.assertTrue(limiter:check_all(checks).allowed)
  lu.assertFalse(limiter:check(checks[1][1], checks[1][2]).allowed)
  checks[257] = checks[1]
  lu.assertErrorMsgContains("1 to 256", limiter.check_all, limiter, checks)
end

function tests.test_a_permit_is_released_by_the_call_or_by_collection()
  local limiter = open(ONE)
  local held = limiter:check("one", "a")
  lu.assertFalse(limiter:check("one", "a").allowed)
  lu.assertTrue(held:renew())
  held:release()
  lu.assertFalse(held:renew())
  coroutine.wrap(function()
    lu.assertTrue(limiter:check("one", "a").allowed)
  end)()
  collectgarbage()
  collectgarbage()
  lu.assertTrue(limiter:peek("one", "a").allowed)
end

function tests.test_a_check_waits_for_a_permit_or_for_redis()
  local far = "[policy far]\nlimit = 2/h\nscope = cluster\nlease = off\non_unreachable = deny\n"
  local limiter = open(os.getenv("REDIS_SECTION") .. far .. ONE .. "max_wait = 20ms\n")
  local held = limiter:check("one", "a")
  lu.assertEquals({ held.allowed, limiter:check("one", "a").reason }, { true, "limit" })
  held:release()
  lu.assertEquals(limiter:check("far", _VERSION, 2).reason, "ok")
  lu.assertEquals(limiter:peek("far", _VERSION).reason, "limit")
end

function tests.test_a_failure_is_returned_and_a_wrong_type_is_raised()
  assert_fails('limit "plenty"', ratemap.open(policy_file("[policy p]\nlimit = plenty")))
  assert_fails("absent.ini", ratemap.open("absent.ini"))

  local limiter = open(TWO)
  for _, call in ipairs({ "check", "peek", "charge", "refund", "reset" }) do
    assert_fails('no policy "three"', limiter[call](limiter, "three", "a"))
    assert_fails("key", limiter[call](limiter, "two", ""))
    assert_fails("key", limiter[call](limiter, "two", ("k"):rep(4097)))
    lu.assertErrorMsgContains("string", limiter[call], limiter, "two", nil)
  end
  assert_fails("cost", limiter:check("two", "a", 0 / 0))
  assert_fails("unknown unit", limiter:check("3/fortnight", "a"))
  lu.assertErrorMsgContains("number", limiter.check, limiter, "two", "a", "1")
end

local runner = lu.LuaUnit.new()
runner:runSuiteByInstances({ { "limiter", tests } })
os.exit(runner.result.notSuccessCount)
