'use strict';

const { Readable } = require('node:stream');
const express = require('express');
const { ratemap } = require('ratemap/express');
const { reply } = require('./reply.js');

const app = express();
app.use(ratemap(process.env.LIMITS, { onError: process.env.ON_ERROR }));
app.use(express.raw({ type: () => true, limit: '1mb' }));
app.use(async (request, response) => {
  response.on('close', () => response.writableEnded || console.error('hung up'));
  const { status, headers, body } = await reply(request, () => request.body);
  response.status(status).set(headers);
  if (Buffer.isBuffer(body)) response.end(body);
  else Readable.from(body).pipe(response);
});
app.listen(process.env.PORT, '127.0.0.1');
