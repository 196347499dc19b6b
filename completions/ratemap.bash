# bash completion for ratemap(1).
#
# Policies come from `ratemap validate`, which opens no region. The command line is never evaluated,
# so _filedir is not used: it executes a word such as '$(command).

# Prints a word without its quotes and backslashes, and with ~/ expanded.
_ratemap_unquoted() {
    local word=${1/#\~\//"$HOME/"}
    # shellcheck disable=SC2162 # read is here to drop the backslashes
    IFS= read word <<<"${word//[\"\']/}"
    printf %s "$word"
}

# Arguments: PROGRAM FILE PREFIX WORD. Offers each PREFIX + policy name that completes WORD.
_ratemap_policies() {
    local file name
    file=$(_ratemap_unquoted "$2")
    [[ -f $file ]] || return 0
    while read -r name; do
        [[ $3$name == "$4"* ]] && COMPREPLY+=("$3$name")
    done < <("$(_ratemap_unquoted "$1")" validate -c "$file" 2>/dev/null |
        sed -n 's/^\([^ ]*\): .*/\1/p')
}

_ratemap() {
    local cur prev words cword
    _get_comp_words_by_ref -n '=:<>' cur prev words cword

    local commands='validate apply check peek charge refund reset stats top replay serve sync'
    commands+=' override overrides grant ban unban bans allow show denials explain save'
    commands+=' suggest verify destroy'
    local takes_value='-c|--config|--cost|--html|--idle-timeout|--interval|--listen|--policy'
    takes_value+='|--log-format|--workers|--limit|--burst|--for|--from|--reason|--key|--since'
    takes_value+='|-H|--header|--admin|--envoy|--data|--weight'

    # `option` is the option whose value is being typed. The file can appear after the cursor.
    local config=${RATEMAP_CONFIG-} operands=() option='' dashes=${#words[@]} i
    for ((i = 1; i < ${#words[@]}; i++)); do
        if ((i == cword)); then
            [[ $i -lt $dashes && $cur == --*=* ]] && option=${cur%%=*}
        elif [[ $i -gt $dashes || ${words[i]} != -?* ]]; then
            ((i < cword)) && operands+=("${words[i]}")
        elif [[ ${words[i]} == -- ]]; then
            dashes=$i
        elif [[ ${words[i]} == @(--config=|-c?)* ]]; then
            config=${words[i]#@(--config=|-c)}
        elif [[ ${words[i]} == @($takes_value) ]]; then
            [[ ${words[i]} == @(-c|--config) ]] && config=${words[i + 1]-}
            ((++i == cword)) && option=$prev
        fi
    done

    local options='--config --json --help'
    case ${operands[0]-} in
    '') options+=' --version' ;;
    validate) options+=' --strict' ;;
    apply) options+=' --dry-run --yes' ;;
    check) options+=' --cost --wait' ;;
    peek | charge | refund) options+=' --cost' ;;
    override) options+=' --limit --burst --weight --unlimited --for --clear --from' ;;
    grant) options+=' --for --clear' ;;
    ban) options+=' --policy --for --reason --from --cluster' ;;
    unban | bans) options+=' --policy' ;;
    allow) options+=' --for --reason --clear --from --cluster' ;;
    denials) options+=' --key --policy --since --follow' ;;
    explain) options+=' --data --from --header' ;;
    stats) options+=' --prometheus' ;;
    top) options+=' --interval' ;;
    replay) options+=' --decisions --html --log-format --policy' ;;
    suggest) options+=' --log-format' ;;
    serve) options+=' --admin --envoy --idle-timeout --listen --workers' ;;
    esac

    local IFS=$' \t\n'
    COMPREPLY=()
    if [[ $option == @(-c|--config|--html) || $prev == *[\<\>] || $cur == *[\<\>]* ||
        ($option == --from && ${operands[0]-} != explain) ]]; then
        compopt -o default
    elif [[ $option == --policy && ${operands[0]-} == replay ]]; then
        _ratemap_policies "$1" "$config" "${2%"${2##*[,=]}"}" "$2"
    elif [[ $option ]]; then
        [[ $option == --policy ]] && _ratemap_policies "$1" "$config" "${2%"${2##*=}"}" "$2"
    elif [[ $cword -lt $dashes && $cur == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$options" -- "$2")
    else
        case ${#operands[@]}:${operands[0]-} in
        0:) mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$2") ;;
        1:check) _ratemap_policies "$1" "$config" "${2%"${2##*,}"}" "$2" ;;
        1:peek | 1:charge | 1:refund | 1:reset | 1:override | 1:overrides | 1:grant)
            _ratemap_policies "$1" "$config" '' "$2"
            ;;
        *:replay | *:suggest | 1:save) compopt -o default ;;
        esac
    fi
    return 0
}

complete -F _ratemap ratemap
