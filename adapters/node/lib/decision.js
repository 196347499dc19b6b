'use strict';

const { native } = require('./native.js');
const { headerPairs } = require('./result.js');

/** @typedef {import('../types/index.js').Decision} PublicDecision */

/** @implements {PublicDecision} */
class Decision {
  #result;

  /** @param {import('./result.js').Result} result */
  constructor(result) {
    const { fields } = result;
    this.#result = result;
    this.allowed = fields.allowed;
    this.reason = fields.reason;
    this.policy = fields.policy;
    this.route = fields.route;
    this.limit = fields.limit;
    this.remaining = fields.remaining;
    this.debt = fields.debt;
    this.retryAfter = fields.retryAfter;
    this.resetAfter = fields.resetAfter;
    this.delay = fields.delay;
  }

  headers() {
    return Object.fromEntries(headerPairs(this.#result.headers ?? ''));
  }

  release() {
    if (this.#result.handle) native.end(this.#result.handle);
  }

  renew() {
    return this.#result.handle ? native.renew(this.#result.handle) : false;
  }
}

exports.Decision = Decision;
