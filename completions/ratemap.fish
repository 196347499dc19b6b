# fish completion for ratemap(1).
#
# Policies come from `ratemap validate`, which opens no region. Nothing on the line is evaluated.

# Prints the command and its arguments, as far as they stand before the cursor.
function __ratemap_operands
    set -l words (commandline -opc)
    # The last - is the value of an option that has none yet.
    argparse -i c/config= cost= html= idle-timeout= interval= listen= policy= workers= \
        -- $words[2..] - 2>/dev/null
    and string match -v -- '-*' $argv
end

function __ratemap_command_is
    contains -- "$(__ratemap_operands | head -n 1)" $argv
end

function __ratemap_wants_policy_of
    contains -- "$(__ratemap_operands)" $argv
end

# Prints each policy after the text `head`. The file may be named after the cursor.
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
complete $first -a validate -d 'Check a policy file and say what it means'
complete $first -a apply -d 'Make the live region match the file'
complete $first -a check -d 'Admit and charge one request, or deny it'
complete $first -a peek -d 'Look at one key without charging it'
complete $first -a charge -d 'Charge a cost that is already spent, even into debt'
complete $first -a refund -d "Take back a key's newest charges"
complete $first -a reset -d 'Forget one key'
complete $first -a stats -d "Print each policy's counters"
complete $first -a top -d 'Watch the policies, and who they deny'
complete $first -a replay -d 'Try the policies on an access log, or on recorded events'
complete $first -a serve -d 'Answer checks over HTTP'
complete $first -a sync -d 'Keep the leases of cluster policies filled'
complete $first -a verify -d 'Look for damage in the live region'
complete $first -a destroy -d 'Remove the region, with all its counts'

complete -c ratemap -n '__ratemap_wants_policy_of check' -a '(__ratemap_policy_list)'
complete -c ratemap -n '__ratemap_wants_policy_of peek charge refund reset' \
    -a '(__ratemap_policies)'
complete -c ratemap -n '__ratemap_command_is check peek charge refund' \
    -l cost -x -d "The request's cost"
complete -c ratemap -n '__ratemap_command_is check' -l wait -d 'If denied, sleep until admitted'
complete -c ratemap -n '__ratemap_command_is apply' -l dry-run -d 'Print the changes, but make none'
complete -c ratemap -n '__ratemap_command_is stats' -l prometheus -d "Print Prometheus's format"
complete -c ratemap -n '__ratemap_command_is top' -l interval -x -d 'Seconds between two readings'

set -l replay -c ratemap -n '__ratemap_command_is replay'
complete $replay -F
complete $replay -l decisions -d 'Print each decision as a line of JSON'
complete $replay -l html -rF -d 'Also write the report as a page with charts'
complete $replay -l policy -xa '(__ratemap_policy_list)' -d 'Use these in place of the routes'

set -l serve -c ratemap -n '__ratemap_command_is serve'
complete $serve -l idle-timeout -x -d 'Close a connection that is silent for so many seconds'
complete $serve -l listen -x -d 'The address and port to listen on'
complete $serve -l workers -x -d 'How many worker processes'
