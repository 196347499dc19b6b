'use strict';
// The store for express-rate-limit.

const { native, VERBS, open } = require('./native.js');

/** @typedef {import('../types/express.js').RatemapStore} PublicStore */

/**
 * How many stores have each default prefix.
 * @type {Map<string, number>}
 */
const uses = new Map();

/**
 * Each limiter has its own counts, and every process must find the same ones. So a limiter is known
 * by its settings, and among equal ones by the order in which they were created.
 * @param {number} windowMs
 * @param {unknown} limit
 */
function defaultPrefix(windowMs, limit) {
  const name = `express.${typeof limit === 'number' ? limit : 'any'}/${windowMs}ms`;
  const count = (uses.get(name) ?? 0) + 1;
  uses.set(name, count);
  return count > 1 ? `${name}.${count}` : name;
}

const notReady = () => {
  throw new Error('the store is not ready; pass it to rateLimit() with a windowMs above 0');
};

/** @param {unknown} key */
const toText = (key) => (typeof key === 'number' ? String(key) : key);

/** @implements {PublicStore} */
class RatemapStore {
  #limiter;
  /** @type {string | undefined} */
  #table;
  #results = new Float64Array(2);
  /** @type {Record<'get' | 'increment' | 'decrement' | 'delete', (key: unknown) => void>} */
  #counter = { get: notReady, increment: notReady, decrement: notReady, delete: notReady };

  /** @param {import('../types/express.js').StoreOptions} [options] */
  constructor(options = {}) {
    if (typeof options !== 'object') throw new TypeError('pass options, such as { url }');
    const { url = 'ratemap://', prefix, log } = options;
    if (prefix !== undefined && !(typeof prefix === 'string' && /^[\w.:/-]{1,55}$/.test(prefix))) {
      throw new TypeError('prefix must be 1 to 55 characters from A-Z a-z 0-9 . _ - : /');
    }
    this.#limiter = open(url, { isStore: true, log });
    this.prefix = prefix;
    this.localKeys = prefix === undefined; // no other store in this process has its keys
  }

  /** @type {PublicStore['init']} */
  init({ windowMs, limit, max }) {
    if (!(windowMs > 0)) throw new RangeError('windowMs must be above 0');
    const table =
      (this.#table ??= `counter:${this.prefix ?? defaultPrefix(windowMs, limit ?? max)}`);
    const ttlNs = Math.min(windowMs * 1e6, 1e18);
    const bind = (/** @type {number} */ action, flags = 0, amount = 0) =>
      native.counter(this.#limiter, table, this.#results, action, flags, amount, ttlNs);
    this.#counter = {
      get: bind(native.COUNTER_GET),
      increment: bind(native.COUNTER_ADD, 0, 1),
      decrement: bind(native.COUNTER_ADD, native.COUNTER_IF_PRESENT | native.COUNTER_BOUNDED, -1),
      delete: bind(native.COUNTER_DELETE),
    };
  }

  #hits() {
    const end = this.#results[1];
    return { totalHits: this.#results[0], resetTime: end ? new Date(end) : undefined };
  }

  /** @type {PublicStore['get']} */
  async get(key) {
    this.#counter.get(toText(key));
    return this.#results[0] || this.#results[1] ? this.#hits() : undefined;
  }

  /** @type {PublicStore['increment']} */
  async increment(key) {
    this.#counter.increment(toText(key));
    return this.#hits();
  }

  /** @type {PublicStore['decrement']} */
  async decrement(key) {
    this.#counter.decrement(toText(key));
  }

  /** @type {PublicStore['resetKey']} */
  async resetKey(key) {
    this.#counter.delete(toText(key));
  }

  async resetAll() {
    if (this.#table) await native.call(this.#limiter, VERBS.clear, this.#table, '', 0);
  }
}

module.exports = { RatemapStore };
