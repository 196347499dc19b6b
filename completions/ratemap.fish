# fish completion for ratemap(1).
#
# Policies come from `ratemap validate`, which opens no region. The command line is never evaluated.

# Prints the command and its arguments that come before the cursor.
function __ratemap_operands
    set -l words (commandline -opc)
    # The final - is a placeholder value for an option that has none yet.
    argparse -i c/config= cost= html= idle-timeout= interval= listen= log-format= policy= \
        workers= limit= burst= weight= for= from= reason= key= since= H/header= \
        admin= envoy= data= -- $words[2..] - 2>/dev/null
    and string match -v -- '-*' $argv
end

function __ratemap_command_is
    contains -- "$(__ratemap_operands | head -n 1)" $argv
end

function __ratemap_wants_policy_of
    contains -- "$(__ratemap_operands)" $argv
end

# Prints each policy with the prefix `head`. The file can appear after the cursor.
function __ratemap_policies -a head
    set -l words (commandline -op | string replace -r '^~/' ~/)
    set -l file $RATEMAP_CONFIG
    for i in (seq 2 (count $words))
        switch $words[$i]
            case --
                break
            case -c --config
                set file $words[(math $i + 1)]
            case '--config=*' '-c*'
                set file (string replace -r -- '^(--config=|-c)' '' $words[$i])
        end
    end
    test -f "$file"; and command -q $words[1]; or return
    set -l report (command $words[1] validate -c $file 2>/dev/null); or return
    for policy in (string replace -rf -- '^(\S+): ' '$1\t' $report)
        printf '%s%s\n' "$head" $policy
    end
end

function __ratemap_policy_list
    set -l list (commandline -ct | string replace -r -- '^--policy=' '')
    __ratemap_policies (string match -r -- '.*,' "$list")
end

complete -c ratemap -f
complete -c ratemap -s c -l config -rF -d 'The policy file'
complete -c ratemap -l json -d 'Print JSON'
complete -c ratemap -s h -l help -d 'Print help'

set -l first -c ratemap -n '__ratemap_command_is ""'
complete $first -l version -d 'Print the version'
complete $first -a validate -d 'Validate a policy file and describe its policies'
complete $first -a apply -d 'Apply the policy file to the live region'
complete $first -a check -d 'Check one request, and charge it if admitted'
complete $first -a peek -d "Show a key's remaining quota without charging it"
complete $first -a charge -d 'Charge a key even if that exceeds its limit'
complete $first -a refund -d "Refund a key's most recent charges"
complete $first -a reset -d "Clear a key's usage and end its ban"
complete $first -a override -d 'Give one key a limit or a weight of its own'
complete $first -a overrides -d 'List the overrides and credits'
complete $first -a grant -d 'Give a key one-off credit'
complete $first -a ban -d "Ban an address, a network or a policy's key"
complete $first -a unban -d 'End the bans of an address, a network or a key'
complete $first -a bans -d 'List the bans and allowed networks'
complete $first -a allow -d 'Exempt a network from routes and bans'
complete $first -a show -d "Show a key's usage, records and denials in every policy"
complete $first -a denials -d 'List recent denials'
complete $first -a explain -d 'Show how the routes would treat an HTTP request'
complete $first -a save -d 'Write a snapshot of the live region'
complete $first -a stats -d "Print each policy's counters"
complete $first -a top -d 'Show live request rates and the most denied keys'
complete $first -a replay -d 'Simulate the policies on access logs or recorded events'
complete $first -a suggest -d 'Write a starter policy file from access logs'
complete $first -a serve -d 'Answer checks over HTTP'
complete $first -a sync -d 'Run the syncer for cluster policies'
complete $first -a verify -d 'Check the live region for corruption'
complete $first -a destroy -d 'Remove the region and all its state'

complete -c ratemap -n '__ratemap_wants_policy_of check' -a '(__ratemap_policy_list)'
complete -c ratemap -n '__ratemap_wants_policy_of peek charge refund reset override overrides grant' \
    -a '(__ratemap_policies)'
complete -c ratemap -n '__ratemap_command_is check peek charge refund' \
    -l cost -x -d "Cost of the request"
complete -c ratemap -n '__ratemap_command_is check' -l wait -d 'If denied, sleep until admitted'
complete -c ratemap -n '__ratemap_command_is validate' -l strict -d 'Fail if there is a warning'
complete -c ratemap -n '__ratemap_command_is apply' -l dry-run -d 'Print the changes only'
complete -c ratemap -n '__ratemap_command_is apply' -l yes -d 'Do not ask before removing a policy'
complete -c ratemap -n '__ratemap_command_is stats' -l prometheus -d "Print Prometheus metrics"
complete -c ratemap -n '__ratemap_command_is top' -l interval -x -d 'Refresh interval in seconds'

set -l override -c ratemap -n '__ratemap_command_is override'
complete $override -l limit -x -d "The key's limit"
complete $override -l burst -x -d "The key's burst"
complete $override -l weight -x -d "The key's weight in a fair-share policy"
complete $override -l unlimited -d "Admit all the key's requests"
complete -c ratemap -n '__ratemap_command_is override grant ban allow' \
    -l for -x -d 'How long it lasts'
complete -c ratemap -n '__ratemap_command_is override grant allow' -l clear -d 'Remove it'
complete -c ratemap -n '__ratemap_command_is override ban allow' \
    -l from -rF -d 'Read the entries from a file'
complete -c ratemap -n '__ratemap_command_is ban allow' -l reason -x -d 'A note that listings show'
complete -c ratemap -n '__ratemap_command_is ban allow' -l cluster -d 'Send it to every host'
complete -c ratemap -n '__ratemap_command_is ban unban bans denials' \
    -l policy -xa '(__ratemap_policies)' -d 'Only this policy'
complete -c ratemap -n '__ratemap_command_is save' -F

set -l denials -c ratemap -n '__ratemap_command_is denials'
complete $denials -l key -x -d 'Only this key'
complete $denials -l since -x -d 'Only from this time on'
complete $denials -l follow -d 'Keep printing new entries'

set -l explain -c ratemap -n '__ratemap_command_is explain'
complete $explain -l from -x -d "The peer's address"
complete $explain -l data -x -d "The request's body"
complete $explain -s H -l header -x -d 'A request header'

set -l replay -c ratemap -n '__ratemap_command_is replay'
complete $replay -l decisions -d 'Print each decision as a line of JSON'
complete $replay -l html -rF -d 'Also write an HTML report with charts'
complete $replay -l policy -xa '(__ratemap_policy_list)' -d 'Use these instead of the routes'

set -l logs -c ratemap -n '__ratemap_command_is replay suggest'
complete $logs -F
complete $logs -l log-format -x -d 'An nginx log_format or Apache LogFormat'

set -l serve -c ratemap -n '__ratemap_command_is serve'
complete $serve -l admin -x -d 'Also listen here for calls that change or list keys'
complete $serve -l envoy -x -d 'Also listen here as the rate limit service of Envoy'
complete $serve -l idle-timeout -x -d 'Close connections idle for this many seconds'
complete $serve -l listen -x -d 'Listen address and port'
complete $serve -l workers -x -d 'Number of worker processes'
