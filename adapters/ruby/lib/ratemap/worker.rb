# frozen_string_literal: true

# Exact, lock-free rate limits shared by the processes of one host.
module Ratemap
  # The library's life cycle for one policy file. Its constants and other methods are in ext/worker.c.
  class Worker
    # A file is read again to reattach, and by then the working directory may have changed.
    def self.for(config, store: false)
      path = File.path(config)
      create(path.start_with?('ratemap://') ? path : File.absolute_path(path), store)
    end
  end
  private_constant :Worker
end
