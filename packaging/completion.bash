# Completion for baton and baton-worker. The words come from their own --help.

_baton() {
  local word=${COMP_WORDS[COMP_CWORD]} command=("$1") words
  [[ $1 == *worker || $COMP_CWORD == 1 ]] || command+=("${COMP_WORDS[1]}")
  if [[ $word == -* ]]; then
    words=$("${command[@]}" --help 2>/dev/null | grep -oP '^ {2,10}(-\w, *)?\K--[\w-]+')
  elif ((COMP_CWORD == 1)); then
    words=$("$1" --help | sed -n '/^Subcommands:/I,$s/^  \([a-z]\+\) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _baton baton baton-worker
