import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { test } from 'node:test';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { RatemapStore } from 'ratemap/express';
import { scratch, newUrl, listen } from './support.js';

const windowMs = 3_600_000;

function storeAt(url, prefix) {
  const store = new RatemapStore({ url, prefix });
  store.init({ windowMs, limit: 5 });
  return store;
}

test('skipSuccessfulRequests counts only failures', async (context) => {
  const store = new RatemapStore({ url: newUrl() });
  const app = express()
    .use(rateLimit({ windowMs, limit: 2, skipSuccessfulRequests: true, store }))
    .get('/:status', (request, response) => response.sendStatus(Number(request.params.status)));
  const url = await listen(context, http.createServer(app));
  const statuses = [];
  for (const status of [200, 200, 401, 200, 200, 401, 200]) {
    statuses.push((await fetch(`${url}/${status}`)).status);
  }
  assert.deepEqual(statuses, [200, 200, 401, 200, 200, 401, 429]);
});

test('equal limiters on one request count separately, with no complaint', async (context) => {
  const complaints = context.mock.method(console, 'error');
  const url = newUrl();
  const limiter = () => rateLimit({ windowMs, limit: 3, store: new RatemapStore({ url }) });
  const app = express().use(limiter(), limiter(), (_, response) => response.end());
  const { headers } = await fetch(await listen(context, http.createServer(app)));
  assert.equal(headers.get('x-ratelimit-remaining'), '2');
  assert.equal(complaints.mock.callCount(), 0);
});

test('stores share counts only by a prefix, and resetAll clears only its own', async () => {
  const url = newUrl();
  const [first, second, other] = ['rl:', 'rl:', undefined].map((prefix) => storeAt(url, prefix));
  await Promise.all([first, second, other].map((store) => store.increment(7)));
  assert.equal((await first.get('7')).totalHits, 2);
  await second.resetAll();
  assert.deepEqual([await first.get('7'), (await other.get('7')).totalHits], [undefined, 1]);
});

test('bad input gives the usual errors', async () => {
  const store = storeAt(newUrl());
  await assert.rejects(store.increment(undefined), TypeError);
  await assert.rejects(store.increment('k'.repeat(4097)), RangeError);
  await assert.rejects(store.increment(`${'k'.repeat(4096)}😀`), RangeError);
  assert.equal((await store.increment('k'.repeat(4096))).totalHits, 1);
  await assert.rejects(new RatemapStore({ url: newUrl() }).increment('k'), /not ready/);
  assert.throws(() => new RatemapStore('ratemap://name'), TypeError);
  assert.throws(() => new RatemapStore({ prefix: 'a b' }), TypeError);
  assert.throws(() => new RatemapStore({ url: 'ratemap://a?keys=many' }), /"many"/);

  const file = `${scratch()}/text`;
  fs.writeFileSync(file, 'not a region');
  await assert.rejects(storeAt(`ratemap://${file}`).increment('k'), { code: 'ERR_RATEMAP_REGION' });
});
