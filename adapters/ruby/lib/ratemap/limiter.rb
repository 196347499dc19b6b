# frozen_string_literal: true

module Ratemap
  # A policy file and its region. Threads and forked children may share one limiter. A +policy+ is a
  # name from the file, or a limit such as "10/minute".
  class Limiter
    PEEK = 0
    CHARGE = 1
    REFUND = 2
    RESET = 3
    private_constant :PEEK, :CHARGE, :REFUND, :RESET

    # For the middleware.
    attr_reader :_worker

    # +config+ is a policy file's path, or a URL such as "ratemap://NAME".
    def initialize(config)
      @_worker = Worker.for(config).open(true)
    ensure
      Ratemap._flush_log
    end

    # Admits and charges the request, or denies it and charges nothing. With a block, it yields the
    # decision, releases any permits afterwards, and returns the block's value.
    def check(policy, key, cost: 1, &block) = check_all([[policy, key, cost]], &block)

    # The same for several [policy, key] or [policy, key, cost], all or nothing.
    def check_all(requests)
      decision = @_worker.check(requests)._resolve(with_delay: false)
      block_given? ? yield(decision) : decision
    ensure
      decision&.release if block_given?
      Ratemap._flush_log
    end

    # Tells whether a check would be admitted. Charges nothing.
    def peek(policy, key, cost: 1) = call(PEEK, policy, key, cost)

    # Charges the cost even if that exceeds the limit.
    def charge(policy, key, cost: 1) = call(CHARGE, policy, key, cost)

    # Refunds up to +cost+ of the key's newest charges.
    def refund(policy, key, cost: 1) = call(REFUND, policy, key, cost)

    # Clears a key's usage, and ends its ban.
    def reset(policy, key)
      call(RESET, policy, key, 0)
      nil
    end

    # Stops the syncer and detaches. A named region keeps its state.
    def close
      @_worker.close
      Ratemap._flush_log
    end

    private

    def call(verb, policy, key, cost)
      @_worker.call(verb, policy, key, cost)
    ensure
      Ratemap._flush_log
    end
  end
end
