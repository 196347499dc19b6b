'use strict';

const { setTimeout: sleep } = require('node:timers/promises');
const { Decision } = require('./decision.js');
const { native, VERBS, open, close } = require('./native.js');

/** @typedef {import('../types/index.js').Limiter} PublicLimiter */

/** @implements {PublicLimiter} */
class Limiter {
  #handle;

  /**
   * @param {string} config
   * @param {import('../types/index.js').LimiterOptions} [options]
   */
  constructor(config, { log } = {}) {
    this.#handle = open(config, { log });
  }

  /**
   * For the middleware.
   * @param {unknown} limiter
   */
  static handleOf(limiter) {
    return limiter instanceof Limiter ? limiter.#handle : undefined;
  }

  /** @param {unknown[]} rules */
  async #check(rules) {
    let result = native.begin(this.#handle, rules);
    while (result.isPending && result.handle) {
      await sleep(result.waitMs);
      result = native.poll(result.handle);
    }
    return new Decision(result);
  }

  /** @type {PublicLimiter['check']} */
  check(policy, key, cost = 1) {
    return this.#check([policy, key, cost]);
  }

  /** @type {PublicLimiter['checkAll']} */
  async checkAll(requests) {
    if (!Array.isArray(requests) || !requests.every(Array.isArray)) {
      throw new TypeError('each request must be [policy, key] or [policy, key, cost]');
    }
    return this.#check(requests.flatMap(([policy, key, cost = 1]) => [policy, key, cost]));
  }

  /** @type {PublicLimiter['peek']} */
  async peek(policy, key, cost = 1) {
    return new Decision(await native.call(this.#handle, VERBS.peek, policy, key, cost));
  }

  /** @type {PublicLimiter['charge']} */
  async charge(policy, key, cost = 1) {
    return new Decision(await native.call(this.#handle, VERBS.charge, policy, key, cost));
  }

  /** @type {PublicLimiter['refund']} */
  async refund(policy, key, cost = 1) {
    return new Decision(await native.call(this.#handle, VERBS.refund, policy, key, cost));
  }

  /** @type {PublicLimiter['reset']} */
  async reset(policy, key) {
    await native.call(this.#handle, VERBS.reset, policy, key, 0);
  }

  close() {
    close(this.#handle);
  }
}

module.exports = { Limiter };
