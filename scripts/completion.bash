# shellcheck shell=bash
# Bash completion for sray. Its commands and options come from its own --help.

# Adds the lines of stdin that start with the word. `compgen -W` would expand them.
_sray_offer() {
    local line
    while IFS= read -r line; do
        [[ $line != "$1"* ]] || COMPREPLY+=("$line")
    done
}

# Each option, as --name or --name=PLACEHOLDER, and its letter in the same way.
_sray_options() {
    "$1" "$2" --help 2>/dev/null |
        sed -nE -e 's/^ +(-[a-z]), (--[a-z-]+)(=[^ ]+)?.*/\1\3\n\2\3/p' \
            -e 's/^ +(--[a-z-]+(=[^ ]+)?).*/\1/p'
}

_sray_running() {
    squeue --me --noheader --states=running --format="$1" 2>/dev/null
}

_sray_nodes() {
    _sray_running %N | paste -sd, | xargs -r scontrol show hostnames 2>/dev/null
}

# A cluster answers only once it has formed, and Tab must not wait for that.
_sray_pools() {
    timeout 3 "$1" scale ${2:+"--job=$2"} --json </dev/null 2>/dev/null |
        sed -nE 's/^ *"name": "([[:alnum:]_.-]+)",?$/\1/p'
}

_sray_placeholder() {
    local option
    while read -r option; do
        [[ $option != "$2="* ]] || echo "${option#*=}"
    done <<<"$1"
}

_sray_command() {
    compopt -o default
    [[ $1 == */* ]] || _sray_offer "$1" < <(compgen -c -- "$1")
}

_sray_value() {
    local name=$1 placeholder=$2 word=$3 program=$4 job=$5
    case $placeholder in
    JOB)
        _sray_offer "$word" < <(_sray_running %A)
        # Only names that need no quotes, since the shell would run what is offered as it stands.
        [[ $word != [[:alpha:]]* ]] || _sray_offer "$word" < <(_sray_running %j | grep -x '[[:alnum:]_.-]*')
        ;;
    NODE) _sray_offer "$word" < <(_sray_nodes) ;;
    NAME) _sray_offer "$word" < <(_sray_pools "$program" "$job") ;;
    TIME)
        # Not for an empty word, where it would look like the only choice.
        case ${word:+$name} in
        --requeue) _sray_offer "$word" <<<off ;;
        --idle | --idle-timeout | --shrink-after) _sray_offer "$word" <<<never ;;
        esac
        ;;
    'on|off') _sray_offer "$word" <<<$'on\noff' ;;
    'NAME|CIDR') _sray_offer "$word" < <(ls /sys/class/net) ;;
    DIR) compopt -o dirnames ;;
    FILE | PATH) compopt -o default ;;
    CMD) _sray_command "$word" ;;
    esac
}

_sray() {
    local program=${1/#\~\//$HOME/} word=$2 subcommand=${COMP_WORDS[1]}
    local options i name placeholder job='' operands=0
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _sray_offer "$word" < <(
            "$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p'
            [[ $word != -* ]] || printf '%s\n' --help --version
        )
        return
    fi
    [[ $subcommand != _* ]] || return
    options=$(_sray_options "$program" "$subcommand")

    # Skips the options before the cursor. Bash makes three words of --name=value.
    for ((i = 2; i < COMP_CWORD; i++)); do
        name=${COMP_WORDS[i]}
        if [[ $name != -* && $subcommand == @(drain|forward) ]]; then # they take options anywhere
            ((++operands))
            continue
        fi
        [[ $name == -* && $name != -- ]] || break
        placeholder=$(_sray_placeholder "$options" "$name")
        [[ $placeholder ]] || continue
        [[ $name != --fast-start || ${COMP_WORDS[i + 1]} == = ]] || continue # it can stand alone
        [[ ${COMP_WORDS[i + 1]} != = ]] || ((i++))
        if ((++i >= COMP_CWORD)); then
            _sray_value "$name" "$placeholder" "$word" "$program" "$job"
            return
        fi
        [[ $placeholder != JOB ]] || job=${COMP_WORDS[i]}
    done

    if [[ $word != -* && $subcommand == drain ]] && ((operands == 0)); then
        _sray_offer "$word" < <(_sray_nodes && _sray_running %A)
    elif [[ $word != -* && $subcommand == @(forward|jupyter) ]]; then
        compopt -o default
        if [[ $word && $subcommand == forward ]] && ((operands == 0)); then
            _sray_offer "$word" < <(_sray_nodes | sed 's/$/:/')
            ((${#COMPREPLY[@]} == 0)) || compopt -o nospace
        fi
    elif ((i == COMP_CWORD)) && [[ $word == -* || $subcommand != @(run|exec) ]]; then
        _sray_offer "$word" < <(
            printf '%s\n' "$options" --help | sed '/^--/!d; s/=.*/=/; /^--fast-start=/{p; s/=//}'
        )
        [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace
    elif [[ $subcommand == @(run|exec) ]]; then
        [[ ${COMP_WORDS[i]} != -- ]] || ((i++))
        compopt -o default
        ((i < COMP_CWORD)) || _sray_command "$word"
    fi
}

complete -F _sray sray
