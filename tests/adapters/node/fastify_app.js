'use strict';

const { Readable } = require('node:stream');
const fastify = require('fastify');
const { ratemap } = require('ratemap/fastify');
const { reply } = require('./reply.js');

const app = fastify();
app.register(ratemap, { limiter: process.env.LIMITS, onError: process.env.ON_ERROR });
app.removeAllContentTypeParsers();
app.addContentTypeParser('*', { parseAs: 'buffer' }, async (request, body) => body);
app.all('*', async (request, response) => {
  const readBody = request.method === 'POST' ? () => request.body : undefined;
  const { status, headers, body } = await reply(request.raw, readBody);
  response.code(status).headers(headers);
  return Buffer.isBuffer(body) ? body : Readable.from(body);
});
app.listen({ host: '127.0.0.1', port: Number(process.env.PORT) });
