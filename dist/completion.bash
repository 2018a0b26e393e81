# Bash completion for pktql, pktqld and pktql-load. Options come from each command's own --help.

# Offers the lines of stdin that match the word so far. They may be untrusted text, so they are never expanded.
_pktql_offer() {
	local word

	while IFS= read -r word; do
		[[ -n $word && $word == "$cur"* ]] && COMPREPLY+=("$(printf %q "$word")")
	done
}

_pktql_words() {
	_pktql_offer < <(printf '%s\n' "$@")
}

_pktql_interfaces() {
	local paths=(/sys/class/net/*/)

	paths=("${paths[@]%/}")
	_pktql_words any "${paths[@]##*/}"
}

# The first column of what a command lists.
_pktql_listed() {
	_pktql_offer < <(timeout 2 "$@" -o csv 2>/dev/null | sed '1d; s/,.*//')
}

_pktql_options() {
	_pktql_offer < <("$@" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+' | sort -u)
}

_pktql_formats() {
	_pktql_offer < <("$program" --help 2>/dev/null | sed -n 's/.*--output FORMAT *//p' | sed 's/ (.*//; s/, \| or /\n/g')
}

# Fails unless the word is an option's value.
_pktql_value() {
	case $prev in
	-i | --interface) _pktql_interfaces ;;
	-o | --output) _pktql_formats ;;
	-Q | --direction) _pktql_words in out inout ;;
	--mode) _pktql_words auto xdp tc ;;
	--type) _pktql_words ip as domain ;;
	--shed-above) _pktql_words never ;;
	# Bash breaks NAME=FILE into three words.
	= | -r | --read | -f | --file | --config | --position | --trees | --webhook-file) compopt -o default ;;
	--credentials | --ca-file) compopt -o default ;;
	--exec | --webhook | --timeout | --database | --host | --every) ;;
	--runtime-dir | --state-dir) compopt -o dirnames ;;
	-d | --duration | --lateness | --max-memory | --metrics | --seed | --threads) ;;
	--at | --from | --to | --stream | --table) ;;
	*) [[ ${COMP_WORDS[COMP_CWORD]} == = ]] && compopt -o default ;;
	esac
}

_pktql() {
	local cur=$2 prev=$3 program=${1/#\~/$HOME} command=${COMP_WORDS[1]}
	local commands=(add alerts check doctor examples explain export feed fields history ls maps reload rm show status tail top whois)

	COMPREPLY=()
	_pktql_value && return
	[[ " ${commands[*]} " == *" $command "* ]] && ((COMP_CWORD > 1)) || command=
	if [[ $cur == -* && $command == export ]] && ((COMP_CWORD > 2)); then
		_pktql_options "$program" export "${COMP_WORDS[2]}"
	elif [[ $cur == -* ]]; then
		_pktql_options "$program" ${command:+"$command"}
	elif ((COMP_CWORD == 1)); then
		_pktql_words "${commands[@]}"
	else
		case $command in
		alerts | history | maps | rm | show | tail) _pktql_listed "$program" ls ;;
		feed) if [[ $prev == feed ]]; then _pktql_listed "$program" ls; else compopt -o default; fi ;;
		export) if [[ $prev == export ]]; then _pktql_words clickhouse ipfix; else _pktql_listed "$program" ls; fi ;;
		examples) _pktql_listed "$program" examples ;;
		doctor) _pktql_interfaces ;;
		whois) compopt -o default ;;
		esac
	fi
}

_pktqld() {
	local cur=$2 prev=$3 program=${1/#\~/$HOME}

	COMPREPLY=()
	_pktql_value || _pktql_options "$program"
}

_pktql_load() {
	local cur=$2 prev=$3 program=${1/#\~/$HOME}

	COMPREPLY=()
	_pktql_value && return
	if [[ $cur == -* ]]; then
		_pktql_options "$program"
	elif ((COMP_CWORD == 1)); then
		_pktql_words attach detach status prepare
	elif [[ ${COMP_WORDS[1]} == @(attach|detach) ]]; then
		_pktql_interfaces
	fi
}

complete -F _pktql pktql
complete -F _pktqld pktqld
complete -F _pktql_load pktql-load
