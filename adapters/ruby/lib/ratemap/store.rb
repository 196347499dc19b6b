# frozen_string_literal: true

module Ratemap
  # A cache store of atomic counters, for Rack::Attack and Rails's +rate_limit+. All the processes
  # of a host share it. It holds only integers.
  class Store
    # By default, each application has a region of its own. Stores with the same +url+ and
    # +namespace+ share their keys.
    def initialize(url = 'ratemap://', namespace: 'ruby')
      unless namespace.is_a?(String) && namespace.match?(%r{\A[\w.:/-]{1,55}\z})
        raise ArgumentError, 'namespace must be 1 to 55 characters from A-Z a-z 0-9 . _ - : /'
      end

      @worker = Worker.for(url, store: true)
      @table = "counter:#{namespace}"
    end

    # Returns the new value. A new key starts from 0, and keeps the expiry that it is created with.
    def increment(key, amount = 1, options = nil) = count(key, Worker::COUNTER_ADD, 0, amount, options)

    def decrement(key, amount = 1, options = nil) = count(key, Worker::COUNTER_ADD, 0, -integer(amount), options)

    def read(key, _options = nil) = count(key, Worker::COUNTER_GET)

    def exist?(key, _options = nil) = !read(key).nil?

    # Returns false if +unless_exist+ is set and the key exists.
    def write(key, value, options = nil)
      flags = options && options[:unless_exist] ? Worker::COUNTER_IF_ABSENT : 0
      !count(key, Worker::COUNTER_SET, flags, value, options).nil?
    end

    def delete(key, _options = nil) = !count(key, Worker::COUNTER_DELETE).nil?

    # Deletes every key of the namespace.
    def clear(_options = nil) = @worker.clear(@table)

    # Keys are stored as hashes, so only the pattern of <tt>Rack::Attack.reset!</tt> is supported.
    # It clears the namespace.
    def delete_matched(pattern, _options = nil)
      text = pattern.is_a?(Regexp) ? pattern.source : pattern
      return clear if defined?(::Rack::Attack) && text == "#{::Rack::Attack.cache.prefix}*"

      raise ArgumentError, 'a ratemap store cannot list its keys; use delete or clear'
    end

    private

    def count(key, action, flags = 0, amount = 0, options = nil)
      @worker.count(@table, key, action, flags, integer(amount), ttl_ns(options))
    ensure
      Ratemap._flush_log
    end

    def integer(value)
      return value if value.is_a?(Integer)

      raise TypeError, "a ratemap store holds only integers, not #{value.class}; use it for rate limits alone"
    end

    def ttl_ns(options)
      seconds = options && (options[:expires_in] || (options[:expires_at] && (options[:expires_at] - Time.now)))
      seconds ? (Float(seconds) * 1e9).clamp(0, 1e18).round : Worker::NEVER
    end
  end
end
