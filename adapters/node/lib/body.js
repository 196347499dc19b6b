'use strict';
// Reads a request's body for the routes, and puts it back for the application.

const { setImmediate: nextTurn } = require('node:timers/promises');
const { native } = require('./native.js');

/**
 * Whether the last byte has arrived. No public property tells that before the 'end' event, after
 * which nothing can be put back.
 * @param {any} stream
 * @returns {boolean}
 */
const hasArrived = (stream) => stream._readableState.ended;

/**
 * Reads until the body ends or is too large. Resolves with null if the client hangs up.
 * @param {import('node:http').IncomingMessage} request
 * @returns {Promise<Buffer | null>}
 */
async function peekBody(request) {
  await nextTurn(); // so that an empty body has arrived, since listening would end it
  if (request.destroyed) return null;
  if (hasArrived(request) && request.readableLength === 0) return Buffer.alloc(0);

  return new Promise((resolve) => {
    /** @type {Buffer[]} */
    const chunks = [];
    let length = 0;

    /** @param {Buffer | null} body */
    const finish = (body) => {
      request.off('readable', read).off('close', abandon);
      if (body?.length) request.unshift(body);
      resolve(body);
    };
    const abandon = () => finish(null);
    const read = () => {
      while (request.readableLength > 0) {
        const chunk = Buffer.from(request.read(), request.readableEncoding ?? undefined);
        chunks.push(chunk);
        length += chunk.length;
      }
      if (length > native.BODY_MAX || hasArrived(request)) finish(Buffer.concat(chunks));
    };
    request.on('readable', read).on('close', abandon);
  });
}

module.exports = { peekBody };
