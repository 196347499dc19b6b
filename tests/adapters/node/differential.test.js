'use strict';
// Makes the same seeded calls on express-rate-limit's MemoryStore and on ours, at a frozen time.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { MemoryStore } = require('express-rate-limit');
const { RatemapStore } = require('ratemap/express');
const { newUrl } = require('./support.js');

const clock = fs.openSync(process.env.FROZEN_CLOCK, 'r+');
const advance = (ms) => fs.writeSync(clock, BigInt64Array.of(BigInt(Date.now() + ms)), 0, 8, 0);

let seed = 23;
const choose = (list) => list[(seed = (seed * 48271) % 2147483647) % list.length];

const CALLS = [...Array(12).fill('increment'), 'get', 'get', 'decrement', 'decrement', 'resetKey'];

test('every answer is the same', async () => {
  const memory = new MemoryStore();
  const ours = new RatemapStore({ url: `${newUrl()}&clock=system` });
  for (const store of [memory, ours]) store.init({ windowMs: 60_000, limit: 5 });

  let [expiries, most] = [0, 0];
  for (let step = 0; step < 20_000; step++) {
    const [key, before] = [choose(['a', 'b', 'é', '', '::1']), Date.now()];
    const call = step % 997 === 0 ? 'resetAll' : choose(CALLS);
    const known = await memory.get(key);

    // MemoryStore starts a window when it decrements a key that it lacks. No other store does.
    if (call === 'decrement' && !known) continue;
    const expected = await memory[call](key);
    assert.deepEqual(await ours[call](key), expected, `step ${step}: ${call}(${key})`);

    const live = await memory.get(key);
    advance(choose([0, 0, 1, 999, 1000, 1000, 5000]));
    expiries += Boolean(live) && live.resetTime > before && !(await memory.get(key));
    most = Math.max(most, expected?.totalHits ?? 0);
  }
  assert.ok(expiries > 100 && most > 10, `${expiries} expiries, and at most ${most} hits`);
  memory.shutdown();
});
