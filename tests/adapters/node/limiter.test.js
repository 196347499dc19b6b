'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');
const { Limiter } = require('ratemap');
const { scratch, newUrl, policyFile } = require('./support.js');

const TWO = '[policy two]\nalgorithm = sliding-log\nlimit = 2/h\nkeys = 100\n';
const ONE = '[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\nkeys = 100\n';

test('each call changes a key as it should', async () => {
  const limiter = new Limiter(policyFile(TWO));
  assert.equal((await limiter.check('two', 'é')).remaining, 1);
  assert.equal((await limiter.peek('two', Buffer.from('é'))).remaining, 1);
  assert.equal((await limiter.charge('two', 'é', 2)).debt, 1);

  const denial = await limiter.check('two', 'é');
  assert.deepEqual([denial.allowed, denial.reason, denial.policy], [false, 'limit', 'two']);
  assert.equal(denial.headers()['Retry-After'], String(Math.ceil(denial.retryAfter)));
  assert.equal((await limiter.refund('two', 'é', 2)).remaining, 1);
  await limiter.reset('two', 'é');
  assert.equal((await limiter.check('two', 'é', 2)).allowed, true);
  assert.equal((await limiter.check('two', 'other', 3)).retryAfter, Infinity);
});

test('checkAll charges all or nothing', async () => {
  const limiter = new Limiter(policyFile(TWO));
  const both = [
    ['two', 'k', 2],
    ['5 per hour', 'k'],
  ];
  assert.equal((await limiter.checkAll(both)).allowed, true);
  assert.equal((await limiter.checkAll(both)).policy, 'two');
  assert.equal(Math.floor((await limiter.peek('5/h', 'k')).remaining), 4);
});

test('a check waits for a permit until it is released', async () => {
  const limiter = new Limiter(policyFile(`${ONE}max_wait = 1m`));
  const held = await limiter.check('one', 'k');
  const waiting = limiter.check('one', 'k');
  assert.equal(await Promise.race([waiting, sleep(50, 'waits')]), 'waits');
  assert.equal(held.renew(), true);
  held.release();
  assert.equal((await waiting).allowed, true);
  assert.equal(held.renew(), false);
});

test('bad input gives the usual errors, and charges nothing', async () => {
  const limiter = new Limiter(policyFile(TWO));
  for (const call of ['check', 'peek', 'charge', 'refund']) {
    for (const [error, ...given] of [
      [TypeError, 7, 'k'],
      [TypeError, 'two', undefined],
      [TypeError, 'two', {}],
      [TypeError, 'two', 'k', '1'],
      [RangeError, 'two', ''],
      [RangeError, 'two', 'é'.repeat(2049)],
      [RangeError, 'two', 'k', NaN],
      [RangeError, 'two', 'k', -1],
      [{ code: 'ERR_RATEMAP_POLICY', message: /no policy "tw/ }, 'two\0', 'k'],
      [{ code: 'ERR_RATEMAP_POLICY', message: /unknown unit/ }, '1/eon', 'k'],
    ]) {
      await assert.rejects(limiter[call](...given), error, `${call}(${given})`);
    }
  }
  await assert.rejects(limiter.checkAll(['two', 'k']), TypeError);
  await assert.rejects(limiter.checkAll([]), RangeError);
  await assert.rejects(limiter.checkAll(Array(257).fill(['two', 'k'])), RangeError);
  assert.equal((await limiter.peek('two', 'k')).remaining, 2);
});

test('an unusable file or region is an error that names it', () => {
  const folder = scratch();
  fs.writeFileSync(`${folder}/text`, 'not a region');
  assert.throws(() => new Limiter(), TypeError);
  assert.throws(() => new Limiter('missing.ini'), { code: 'ERR_RATEMAP_CONFIG' });
  assert.throws(() => new Limiter(`ratemap://${folder}/text`), { code: 'ERR_RATEMAP_REGION' });
  assert.throws(() => new Limiter(policyFile('[policy p]\nlimit = plenty')), /plenty/);
});

test("a file's warnings go to the log", () => {
  const lines = [];
  new Limiter(policyFile('[policy p]\nlimit = 1/M'), { log: (line) => lines.push(line) });
  assert.match(lines.join(), /warning: .* minutes, not months/);
});

test('a decision outlives its closed limiter', async () => {
  const limiter = new Limiter(policyFile(ONE));
  const held = await limiter.check('one', 'k');
  limiter.close();
  limiter.close();
  await assert.rejects(limiter.check('one', 'k'), { code: 'ERR_RATEMAP_CLOSED' });
  assert.equal(held.renew(), true);
  held.release();
});

test('the event loop runs while Redis is stopped', async () => {
  const [redis, section] = [Number(process.env.REDIS_PID), process.env.REDIS_SECTION];
  const far = '[policy far]\nlimit = 9/h\nscope = cluster\nlease = off\non_unreachable = deny\n';
  const limiter = new Limiter(policyFile(`${section}prefix = ${process.pid}\n${far}`), {
    log() {},
  });
  assert.equal((await limiter.check('far', 'k')).reason, 'ok');

  process.kill(redis, 'SIGSTOP');
  const calls = ['check', 'peek', 'charge', 'refund'].map((call) => limiter[call]('far', call));
  assert.equal(await Promise.race([...calls, sleep(100, 'waits')]), 'waits');
  process.kill(redis, 'SIGCONT');
  const left = (await Promise.all(calls)).map((decision) => Math.floor(decision.remaining));
  assert.deepEqual(left, [8, 9, 8, 9]);
  limiter.close();
});

test('worker threads share a limit and a store, and may be terminated', async () => {
  const script = `
    const { parentPort, workerData } = require('node:worker_threads');
    const limiter = new (require('ratemap').Limiter)(workerData);
    const store = new (require('ratemap/express').RatemapStore)({ url: workerData });
    store.init({ windowMs: 3600000, limit: 10 });
    (async () => {
      const admitted = [0, 0];
      for (let i = 0; i < 15; i++) {
        admitted[0] += (await limiter.check('10/h', 'k')).allowed;
        admitted[1] += (await store.increment('k')).totalHits <= 10;
      }
      parentPort.postMessage(admitted);
      for (;;) await limiter.check('10/h', 'k');
    })();`;
  const workerData = newUrl();
  const threads = [1, 2, 3, 4].map(() => new Worker(script, { eval: true, workerData }));
  const counts = await Promise.all(threads.map(async (each) => (await once(each, 'message'))[0]));
  await Promise.all(threads.map((each) => each.terminate()));
  const totals = [0, 1].map((at) => counts.reduce((sum, each) => sum + each[at], 0));
  assert.deepEqual(totals, [10, 10]);
});
