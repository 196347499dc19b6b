# frozen_string_literal: true

# Times Rack::Attack with one of its stores: ruby_stores.rb CALL URL.
# For each line of input, makes that many calls and prints the nanoseconds that one took.
require 'active_support/all'
require 'rack/attack'
require 'rack/mock'
require 'ratemap'
require 'redis'

KEYS = Array.new(100) { "10.0.0.#{_1}" }.freeze
DAY = 86_400

name, url = ARGV
Rack::Attack.cache.store = case url
                           when /\Amemory:/ then ActiveSupport::Cache::MemoryStore.new
                           when /\Aredis:/ then Redis.new(url:)
                           else Ratemap::Store.new(url)
                           end
Rack::Attack.throttle(name, limit: 10**9, period: DAY) { _1.env['REMOTE_ADDR'] }
middleware = Rack::Attack.new(->(_env) { [200, {}, []] })
env = Rack::MockRequest.env_for('/')

call = if name == 'count'
         ->(key) { Rack::Attack.cache.count("count:#{key}", DAY) }
       else
         ->(key) { middleware.call(env.merge('REMOTE_ADDR' => key)) }
       end

(KEYS * 10).each(&call)
hits = Rack::Attack.cache.count("#{name}:#{KEYS.last}", DAY)
abort "ruby_stores: a key has #{hits} hits" unless hits == 11

$stdout.sync = true
$stdin.each_line do |line|
  batch = KEYS.cycle.take(Integer(line))
  start = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  batch.each(&call)
  puts (Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - start).fdiv(batch.size)
end
