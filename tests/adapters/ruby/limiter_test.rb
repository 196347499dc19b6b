# frozen_string_literal: true

require 'timeout'
require_relative 'support'

class LimiterTest < Minitest::Test
  include Support

  FAR = "[policy far]\nlimit = 9/h\nscope = cluster\nlease = off\non_unreachable = deny\n"
  BAD_CALLS = [
    [TypeError, 7, 'k', 1], [TypeError, 'two', nil, 1], [TypeError, 'two', 'k', '1'],
    [ArgumentError, 'two', '', 1], [ArgumentError, 'two', 'k' * 4097, 1],
    [ArgumentError, 'two', 'k', Float::NAN], [ArgumentError, 'two', 'k', -1],
    [Ratemap::UnknownPolicyError, "two\0", 'k', 1], [Ratemap::UnknownPolicyError, '1/eon', 'k', 1]
  ].freeze

  def limiter(text) = Ratemap::Limiter.new(policy_file(text))

  def test_each_call_changes_a_key_as_it_should
    limiter = limiter(TWO)
    assert_equal [1, 1], [limiter.check(:two, 'é').remaining, limiter.peek('two', 'é'.b).remaining]
    assert_equal 1, limiter.charge('two', 'é', cost: 2).debt
    denial = limiter.check('two', 'é')
    assert_equal [true, :limit, 'two'], [denial.denied?, denial.reason, denial.policy]
    assert_equal denial.retry_after.ceil.to_s, denial.headers['retry-after']
    assert_equal 1, limiter.refund('two', 'é', cost: 2).remaining
    limiter.reset('two', 'é')
    assert_predicate limiter.check('two', 'é', cost: 2), :allowed?
    assert_equal :too_costly, limiter.check('two', 'other', cost: 3).reason
  end

  def test_check_all_charges_all_or_nothing
    limiter = limiter(TWO)
    both = [['two', 'k', 2], ['5 per hour', 'k']]
    assert_equal [true, false], Array.new(2) { limiter.check_all(both).allowed? }
    assert_equal 4, limiter.peek('5/h', 'k').remaining.floor
  end

  def test_a_block_holds_a_permit_and_a_wait_that_is_interrupted_takes_none
    limiter = limiter("#{ONE}max_wait = 1m")
    assert_raises(Timeout::Error) do
      limiter.check('one', 'k') { Timeout.timeout(0.05) { limiter.check('one', 'k') } }
    end
    assert limiter.check('one', 'k', &:renew)
    assert_equal 1, limiter.peek('one', 'k').remaining
  end

  def test_bad_input_raises_the_usual_errors_and_charges_nothing
    limiter = limiter(TWO)
    %i[check peek charge refund].product(BAD_CALLS) do |call, (error, policy, key, cost)|
      assert_raises(error) { limiter.public_send(call, policy, key, cost:) }
    end
    assert_raises(TypeError) { limiter.check_all(%w[two k]) }
    assert_raises(ArgumentError) { limiter.check_all([%w[two k]] * 257) }
    assert_equal 2, limiter.peek('two', 'k').remaining
  end

  def test_an_unusable_file_or_region_is_an_error_that_names_it
    File.write(text = "#{scratch}/text", 'not a region')
    assert_raises(TypeError) { Ratemap::Limiter.new(nil) }
    assert_match 'plenty', assert_raises(Ratemap::ConfigError) { limiter("[policy p]\nlimit = plenty") }.message
    assert_match text, assert_raises(Ratemap::RegionError) { Ratemap::Limiter.new("ratemap://#{text}") }.message
    assert_output(nil, /ratemap: .*minutes, not months/) { limiter("[policy p]\nlimit = 1/M") }
  end

  def test_a_decision_outlives_its_closed_limiter
    limiter = limiter(ONE)
    held = limiter.check('one', 'k')
    2.times { limiter.close }
    GC.compact
    assert_raises(Ratemap::ClosedError) { limiter.check('one', 'k') }
    assert_equal [true, 'one', '0'], [held.renew, held.policy, held.headers['x-ratelimit-remaining']]
  end

  def test_forked_children_and_threads_share_a_limit
    limiter = Ratemap::Limiter.new(new_url)
    admitted = -> { Array.new(4) { Thread.new { 5.times.count { limiter.check('10/h', 'k').allowed? } } }.sum(&:value) }
    children = Array.new(4) { fork { exit!(admitted.call) } }
    assert_equal(10, children.sum { Process.wait2(_1).last.exitstatus })
  end

  def test_other_threads_run_while_redis_is_stopped
    redis = Integer(ENV.fetch('REDIS_PID'))
    limiter = limiter(ENV.fetch('REDIS_SECTION') + FAR)
    assert_equal :ok, limiter.check('far', 'k').reason
    Process.kill(:STOP, redis)
    calls = %i[check peek charge].map { |call| Thread.new { limiter.public_send(call, 'far', call) } }
    assert_equal([nil] * 3, calls.map { _1.join(0.05) })
    Process.kill(:CONT, redis)
    assert_equal([8, 9, 8], calls.map { _1.value.remaining.floor })
    limiter.close
  end
end
