# frozen_string_literal: true

require_relative 'support'

# Calls each method in sig/ratemap.rbs. It runs under rbs/test/setup, which checks every call's types.
class SignaturesTest < Minitest::Test
  include Support

  FIELDS = %i[allowed? denied? reason policy route limit remaining debt retry_after reset_after delay headers renew
              release].freeze

  def test_the_limiter_and_its_decisions
    limiter = Ratemap::Limiter.new(policy_file(TWO))
    decisions = %i[check peek charge refund].map { limiter.public_send(_1, :two, 'k', cost: 1.5) }
    decisions << limiter.check_all([%w[two k]]) << limiter.check('two', 'k', &:itself)
    decisions.product(FIELDS) { |decision, field| decision.public_send(field) }
    assert_nil limiter.reset('two', 'k') || limiter.close
  end

  def test_a_wrong_type_is_noticed
    assert_raises(RBS::Test::Tester::TypeError) { Ratemap::Store.new(new_url).read('k', 'not options') }
  end
end
