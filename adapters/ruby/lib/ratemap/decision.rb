# frozen_string_literal: true

module Ratemap
  # A verdict, and the key's state after it. Times are in seconds. The methods whose names start
  # with an underscore are for this gem's own classes.
  class Decision
    def denied? = !allowed?

    def inspect
      "#<Ratemap::Decision policy=#{policy.inspect} reason=#{reason.inspect} remaining=#{remaining}>"
    end

    # Waits for Redis or a permit, and optionally for the delay. Other threads and fibers run
    # meanwhile. An exception, such as a timeout, ends the check.
    def _resolve(with_delay:)
      while _pending?
        sleep(_wait)
        _poll
      end
      sleep(delay) if with_delay && delay.positive?
      resolved = self
    ensure
      release unless resolved
    end
  end
end
