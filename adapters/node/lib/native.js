'use strict';
// The addon's functions, and opening its handles.

const path = require('node:path');
const { Result } = require('./result.js');

/**
 * @typedef {import('../types/index.js').Key} Key
 * @typedef {import('../types/index.js').Log} Log
 * @typedef {{ readonly brand: 'limiter' }} LimiterHandle
 * @typedef {import('./result.js').CheckHandle} CheckHandle
 */

/**
 * `begin` takes a policy, a key and a cost for each rule, or null for the routes. Its `body` is true
 * if the body could be read. It returns false if no limit applies, and true if it needs the body.
 *
 * @type {{
 *   open(config: string, isStore: boolean, logsFailure: boolean, log: Log,
 *     result: typeof Result): LimiterHandle,
 *   close(limiter: LimiterHandle): void,
 *   begin(limiter: LimiterHandle, rules: unknown[]): Result,
 *   begin(limiter: LimiterHandle, rules: unknown[] | null, status: number, failsClosed: boolean,
 *     method: string, target: string, otherTarget: string, peer: string, headers: string,
 *     body: Buffer | true | null): Result | boolean,
 *   poll(check: CheckHandle, requestHeaders?: string): Result,
 *   respond(check: CheckHandle, headers: string, status: number): void,
 *   renew(check: CheckHandle): boolean,
 *   end(check: CheckHandle): void,
 *   call(limiter: LimiterHandle, verb: number, policy: string, key: Key,
 *     cost: number): Result | Promise<Result>,
 *   counter(limiter: LimiterHandle, table: string, results: Float64Array, action: number,
 *     flags: number, amount: number, ttlNs: number): (key: unknown) => void,
 *   merge(ours: string, theirs: string): number[],
 *   BODY_MAX: number,
 *   HEADER_ADD: number,
 *   HEADER_SKIP: number,
 *   COUNTER_GET: number,
 *   COUNTER_ADD: number,
 *   COUNTER_DELETE: number,
 *   COUNTER_IF_PRESENT: number,
 *   COUNTER_BOUNDED: number,
 * }}
 */
const native = require(path.join(__dirname, 'ratemap.node'));

const VERBS = { peek: 0, charge: 1, refund: 2, reset: 3, clear: 4 };

/** @type {Set<LimiterHandle>} */
const withSyncer = new Set();

// A syncer that is stopped returns its unused leases to Redis.
process.once('exit', () => withSyncer.forEach(close));

/** @type {Log} */
const logToConsole = (message) => console.warn(`ratemap: ${message}`);

/**
 * @param {string} config
 * @param {{ isStore?: boolean, logsFailure?: boolean, log?: Log }} options
 */
function open(config, { isStore = false, logsFailure = false, log = logToConsole }) {
  if (typeof config !== 'string' || config.includes('\0')) {
    throw new TypeError('give the path of a policy file, or a URL such as ratemap://NAME');
  }
  if (typeof log !== 'function') throw new TypeError('log must be a function');
  // The file is read again to reattach, and by then the working directory may have changed.
  const absolute = config.startsWith('ratemap://') ? config : path.resolve(config);
  const limiter = native.open(absolute, isStore, logsFailure, log, Result);
  if (!isStore) withSyncer.add(limiter);
  return limiter;
}

/** @param {LimiterHandle} limiter */
function close(limiter) {
  withSyncer.delete(limiter);
  native.close(limiter);
}

module.exports = { native, VERBS, open, close };
