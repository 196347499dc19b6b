AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false

# A test is a list of calls and assertions.
Metrics:
  Exclude: [tests/**/*]
Style/Documentation:
  Exclude: [tests/**/*]
