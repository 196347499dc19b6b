'use strict';
// Times express-rate-limit with one of its stores: node_stores.js CALL URL.
// For each line of input, makes that many calls and prints the nanoseconds that one took.

const readline = require('node:readline');
const { rateLimit, MemoryStore } = require('express-rate-limit');

const KEYS = Array.from({ length: 100 }, (_, number) => `10.0.0.${number}`);
const WARM_UP = 200 * KEYS.length;

async function storeAt(url, prefix) {
  if (url.startsWith('memory:')) return new MemoryStore();
  if (url.startsWith('ratemap:')) return new (require('lib/store.js').RatemapStore)({ url });
  const client = await require('redis').createClient({ url }).connect();
  const { RedisStore } = require('rate-limit-redis');
  return new RedisStore({ prefix, sendCommand: (...words) => client.sendCommand(words) });
}

async function main(name, url) {
  const store = await storeAt(url, name);
  const middleware = rateLimit({ windowMs: 3_600_000, limit: 1e9, store });
  const [app, response] = [{ get: () => false }, { headersSent: false, setHeader() {} }];
  const next = (error) => {
    if (error) throw error;
  };
  const call =
    name === 'store'
      ? (ip) => store.increment(ip)
      : (ip) => middleware({ ip, app, headers: {} }, response, next);

  async function time(count) {
    const start = process.hrtime.bigint();
    for (let i = 0; i < count; i++) await call(KEYS[i % KEYS.length]);
    return Number(process.hrtime.bigint() - start) / count;
  }

  await time(WARM_UP);
  const { totalHits } = await store.get(KEYS[0]);
  if (totalHits !== WARM_UP / KEYS.length) throw new Error(`a key has ${totalHits} hits`);
  for await (const line of readline.createInterface(process.stdin))
    console.log(await time(Number(line)));
}

main(...process.argv.slice(2));
