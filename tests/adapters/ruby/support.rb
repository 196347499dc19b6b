# frozen_string_literal: true

require 'minitest/autorun'
require 'ratemap'
require 'socket'
require 'tmpdir'

# Helpers for the gem's tests, which run in a scratch folder.
module Support
  TWO = "[policy two]\nalgorithm = sliding-log\nlimit = 2/h\nkeys = 100\n"
  ONE = "[policy one]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\nkeys = 100\n"

  def scratch = Dir.mktmpdir('case-', Dir.pwd)

  def new_url = "ratemap://#{scratch}/region?keys=100"

  def policy_file(text)
    folder = scratch
    File.join(folder, 'limits.ini').tap { File.write(_1, "[ratemap]\nregion = #{folder}/region\n#{text}") }
  end

  # Yields the process id, and a [redis] section whose timeout tolerates stalls.
  def with_redis
    port = TCPServer.open('127.0.0.1', 0) { _1.addr[1] }
    command = [ENV.fetch('REDIS_SERVER'), '--bind', '127.0.0.1', '--port', port.to_s, '--save', '']
    IO.popen(command, chdir: scratch, unsetenv_others: true) do |redis|
      redis.each_line.find { _1.include?('Ready to accept') }
      yield redis.pid, "[redis]\nurl = redis://127.0.0.1:#{port}\ntimeout = 10s\n"
    ensure
      Process.kill(:KILL, redis.pid)
    end
  end
end
