'use strict';
// What the conformance suite's application answers; see Backend in servers/harness.py.

const { once } = require('node:events');
const net = require('node:net');
const { buffer } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');

async function callBackend() {
  const backend = net.connect(Number(process.env.BACKEND), '127.0.0.1');
  backend.write('GET /held HTTP/1.0\r\n\r\n');
  await once(backend, 'data');
  backend.destroy();
}

async function* inTwoParts(body, pause) {
  yield body.subarray(0, 1);
  await sleep(pause * 1000);
  yield body.subarray(1);
}

/** `readBody` is called only for a path under /reply. The body may be an async iterable. */
async function reply(raw, readBody = () => buffer(raw)) {
  const [path, query] = raw.url.split('?');
  const isReply = path.startsWith('/reply');
  const pairs = new URLSearchParams(isReply || path === '/own' ? query : '');
  const { status = 200, wait, pause, ...headers } = Object.fromEntries(pairs);
  const received = isReply ? await readBody() : undefined;
  const body = received?.length ? received : Buffer.from('ok');
  if (wait || path.startsWith('/held')) await callBackend();
  return { status: Number(status), headers, body: pause ? inTwoParts(body, pause) : body };
}

module.exports = { reply };
