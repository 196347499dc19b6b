# frozen_string_literal: true

require 'minitest/autorun'
require 'ratemap'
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
end
