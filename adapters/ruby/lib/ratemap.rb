# frozen_string_literal: true

# Exact, lock-free rate limits shared by the processes of one host.
module Ratemap
  # A call failed. A denial is not an error.
  class Error < StandardError; end

  # The policy file or URL is unreadable or invalid.
  class ConfigError < Error; end

  # The region is missing, destroyed, corrupt, busy or full, or access was denied.
  class RegionError < Error; end

  # The policy does not exist, or its definition is invalid.
  class UnknownPolicyError < Error; end

  # Redis did not confirm a reset.
  class UnreachableError < Error; end

  # The limiter has been closed.
  class ClosedError < Error; end

  autoload :Middleware, 'ratemap/middleware'

  class << self
    # Gets each warning and failure. Without one, they go to standard error.
    attr_accessor :logger

    # For this gem's own classes.
    def _flush_log
      while (line = next_log_line)
        level, message = line
        logger ? logger.public_send(level, "ratemap: #{message}") : Warning.warn("ratemap: #{message}\n")
      end
    end
  end
end

require 'ratemap/native'
require 'ratemap/decision'
require 'ratemap/limiter'
require 'ratemap/store'
require 'ratemap/worker'
