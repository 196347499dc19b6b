'use strict';
// What the conformance suite leaves out: the options, and the ways to use Node's own objects.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const http = require('node:http');
const http2 = require('node:http2');
const { text } = require('node:stream/consumers');
const { test } = require('node:test');
const express = require('express');
const { Limiter } = require('ratemap');
const { ratemap } = require('ratemap/express');
const { newUrl, policyFile, listen } = require('./support.js');

const byKey = (key) =>
  policyFile(`[policy two]\nlimit = 2/h\nkeys = 100\n[route r]\nmatch = /*\napply = two by ${key}`);
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

const withMiddleware = (middleware, handler) => (request, response) =>
  middleware(request, response, () => handler(request, response));

test('one policy is applied by a key and a cost from the request', async (context) => {
  const limiter = new Limiter(newUrl());
  const options = { policy: '5/h', key: (request) => request.query.k, cost: 2, status: 503 };
  const app = express().use(ratemap(limiter, options), (request, response) => response.end());
  const url = await listen(context, http.createServer(app));
  const statuses = [];
  for (const query of ['k=a', 'k=a', 'k=a', ''])
    statuses.push((await fetch(`${url}?${query}`)).status);
  assert.deepEqual(statuses, [200, 200, 503, 200]);
  assert.equal(Math.floor((await limiter.peek('5/h', '127.0.0.1')).remaining), 3);
});

test('invalid options are refused', () => {
  for (const options of [{ key: 'k' }, { policy: 7 }, { onError: 'open' }]) {
    assert.throws(() => ratemap(newUrl(), options), TypeError);
  }
  assert.throws(() => ratemap(newUrl(), { status: 200 }), RangeError);
  assert.throws(() => ratemap({}), TypeError);
});

test('headers that are passed to writeHead in any form are kept', async (context) => {
  const forms = [
    [{ 'Set-Cookie': ['a', 'b'] }],
    ['Fine', ['Set-Cookie', 'a', 'Set-Cookie', 'b']],
    [undefined, ['a', 'b'].map((value) => ['Set-Cookie', value])],
  ];
  const handler = (request, response) => response.writeHead(201, ...forms[request.url[1]]).end();
  const middleware = ratemap(newUrl(), { policy: '9/h' });
  const url = await listen(context, http.createServer(withMiddleware(middleware, handler)));
  for (const index of forms.keys()) {
    const { status, headers } = await fetch(`${url}/${index}`);
    const found = [status, headers.get('set-cookie'), headers.get('x-ratelimit-remaining')];
    assert.deepEqual(found, [201, 'a, b', String(8 - index)]);
  }
});

test('a handler gets the events of a body that was read, even of an empty one', async (context) => {
  const handler = (request, response) => {
    let body = '';
    request.on('data', (chunk) => (body += chunk)).on('end', () => response.end(body));
  };
  const middleware = withMiddleware(ratemap(byKey('form:k')), handler);
  const url = await listen(context, http.createServer(middleware));
  for (const [body, delay] of [
    ['', 0],
    ['', 30],
    ['k=a', 0],
    ['k=a', 30],
  ]) {
    const request = http.request(url, { method: 'POST', headers: FORM });
    request.flushHeaders();
    setTimeout(() => request.end(body), delay);
    const [response] = await once(request, 'response');
    assert.deepEqual([response.statusCode, await text(response)], [200, body]);
  }
});

test('a body that a parser has taken first is logged', async (context) => {
  const lines = [];
  const middleware = ratemap(byKey('form:k'), { log: (line) => lines.push(line) });
  const app = express().use(express.urlencoded(), middleware, (_, response) => response.end());
  const url = await listen(context, http.createServer(app));
  assert.equal((await fetch(url, { method: 'POST', headers: FORM, body: 'k=a' })).status, 200);
  assert.match(lines.join(), /form:k/);
});

test('an HTTP/2 request has its host and its body', async (context) => {
  const file = byKey('host+form:k');
  const echo = (request, response) => request.pipe(response);
  const url = await listen(context, http2.createServer(withMiddleware(ratemap(file), echo)));
  const session = http2.connect(url);
  const request = session.request({ ':method': 'POST', ':authority': 'a.example', ...FORM });
  const [headers] = await once(request.end('k=a'), 'response');
  assert.deepEqual([headers['x-ratelimit-remaining'], await text(request)], ['1', 'k=a']);
  session.close();
  assert.equal(Math.floor((await new Limiter(file).peek('two', 'a.example+a')).remaining), 1);
});
