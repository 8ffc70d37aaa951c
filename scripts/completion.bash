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

_sray_placeholder() {
    local option
    while read -r option; do
        [[ $option != "$2="* ]] || echo "${option#*=}"
    done <<<"$1"
}

_sray_value() {
    local placeholder=$1 word=$2
    case $placeholder in
    JOB)
        _sray_offer "$word" < <(_sray_running %A)
        # Only names that need no quotes, since the shell would run what is offered as it stands.
        [[ $word != [[:alpha:]]* ]] || _sray_offer "$word" < <(_sray_running %j | grep -x '[[:alnum:]_.-]*')
        ;;
    NODE) _sray_offer "$word" < <(_sray_running %N | paste -sd, | xargs -r scontrol show hostnames 2>/dev/null) ;;
    'on|off') _sray_offer "$word" <<<$'on\noff' ;;
    'NAME|CIDR') _sray_offer "$word" < <(ls /sys/class/net) ;;
    DIR) compopt -o dirnames ;;
    FILE | PATH | CMD) compopt -o default ;;
    esac
}

_sray() {
    local program=${1/#\~\//$HOME/} word=$2 subcommand=${COMP_WORDS[1]} options i name placeholder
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
        [[ $name == -* || $subcommand != forward ]] || continue # it takes options anywhere
        [[ $name == -* && $name != -- ]] || break
        placeholder=$(_sray_placeholder "$options" "$name")
        [[ $placeholder ]] || continue
        [[ $name != --fast-start || ${COMP_WORDS[i + 1]} == = ]] || continue # it can stand alone
        [[ ${COMP_WORDS[i + 1]} != = ]] || ((i++))
        if ((++i >= COMP_CWORD)); then
            _sray_value "$placeholder" "$word"
            return
        fi
    done

    if [[ $word != -* && $subcommand == @(forward|jupyter) ]]; then
        compopt -o default
    elif ((i == COMP_CWORD)) && [[ $word == -* || $subcommand != @(run|exec) ]]; then
        _sray_offer "$word" < <(printf '%s\n' "$options" --help | sed '/^--/!d; s/=.*/=/')
        [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace
    elif [[ $subcommand == @(run|exec) ]]; then
        [[ ${COMP_WORDS[i]} != -- ]] || ((i++))
        compopt -o default
        ((i < COMP_CWORD)) || [[ $word == */* ]] || _sray_offer "$word" < <(compgen -c -- "$word")
    fi
}

complete -F _sray sray
