'use strict';
// Follows a checked request's response: adds our headers, settles the request, and ends it.

const { native } = require('./native.js');
const { headerPairs } = require('./result.js');

/**
 * @typedef {import('node:http').ServerResponse} Response
 * @typedef {import('./result.js').Result} Result
 */

/** @param {Response} response */
function headerBlock(response) {
  return Object.entries(response.getHeaders())
    .flatMap(([name, values]) => [values].flat().map((value) => `${name}\n${value}\n`))
    .join('');
}

/**
 * @param {Response} response
 * @param {string} name
 * @param {string} value
 */
function appendHeader(response, name, value) {
  const old = response.getHeader(name);
  response.setHeader(name, old === undefined ? value : [old, value].flat().map(String));
}

/**
 * @param {Response} response
 * @param {string} block
 */
function mergeHeaders(response, block) {
  const ours = headerPairs(block);
  const hasConflict = ours.some(([name]) => response.hasHeader(name));
  const actions = hasConflict ? native.merge(block, headerBlock(response)) : [];
  ours.forEach(([name, value], index) => {
    if (actions[index] === native.HEADER_ADD) appendHeader(response, name, value);
    else if (actions[index] !== native.HEADER_SKIP) response.setHeader(name, value);
  });
}

/**
 * Sets the headers that were passed to writeHead: an object, or a list of names and values.
 * @param {Response} response
 * @param {any} headers
 */
function setGivenHeaders(response, headers) {
  if (!Array.isArray(headers)) {
    for (const [name, value] of Object.entries(headers ?? {})) response.setHeader(name, value);
    return;
  }
  const list = Array.isArray(headers[0]) ? headers.flat() : headers;
  for (let at = 0; at < list.length; at += 2) response.removeHeader(list[at]);
  for (let at = 0; at < list.length; at += 2) appendHeader(response, list[at], list[at + 1]);
}

/**
 * A hang-up does not end the handler's work, so a request without a response lasts until the
 * handler ends it. Otherwise a client could free its permit by hanging up.
 * @param {Response} response
 * @param {import('./result.js').CheckHandle} handle
 */
function endWithResponse(response, handle) {
  response.once('close', () => {
    if (response.headersSent) {
      native.end(handle);
      return;
    }
    const { end } = response;
    response.end = (/** @type {any[]} */ ...parts) => {
      native.end(handle);
      return Reflect.apply(end, response, parts);
    };
  });
}

/**
 * @param {Response} response
 * @param {Result} result
 */
function follow(response, { handle, needsResponse, headers }) {
  const { writeHead } = response;
  response.writeHead = (/** @type {number} */ status, /** @type {any[]} */ ...rest) => {
    const phrase = typeof rest[0] === 'string' ? [rest[0]] : [];
    setGivenHeaders(response, rest[1] ?? (phrase.length > 0 ? undefined : rest[0]));
    if (handle && needsResponse) native.respond(handle, headerBlock(response), Number(status));
    if (headers) mergeHeaders(response, headers);
    if (handle && response.destroyed) native.end(handle);
    response.writeHead = writeHead;
    return Reflect.apply(writeHead, response, [status, ...phrase]);
  };
  if (handle) endWithResponse(response, handle);
}

module.exports = { follow, appendHeader };
