# The steps that the tests of rules and layout share. A test selects its input by the assembler
# symbol CASE, and finds the input in %t.elf, the result in %t.out and the messages in %t.log.
#
#   %patch CASE [OPTIONS]       rewrites, checks idempotence, and prints the bare instructions
#   %unchanged CASE [OPTIONS]   requires the result to be the input
#   %refusals CASES [OPTIONS]   for each case of a range such as 1-3, requires exit 1 and no output,
#                               and prints the error with <site> for the address of that label
#
# $CPU names the processor, $ISAS the request, and $LINK the linker's options, or -r for no link.

set -euo pipefail
step=$1 source=$2 t=$3 cases=$4
shift 4
cpu=${CPU:-gfx1250}

build() {
  llvm-mc -triple=amdgcn-amd-amdhsa -mcpu="$cpu" -mattr=+real-true16 -filetype=obj \
    --defsym CASE="$1" -I "$(dirname "$0")/../../Inputs" -I "$(dirname "$source")/Inputs" \
    "$source" -o "$t.o"
  if [[ ${LINK:-} == -r ]]; then
    cp "$t.o" "$t.elf"
  else
    ld.lld -shared --threads=1 ${LINK:-} "$t.o" -o "$t.elf"
  fi
  rm -f "$t.out"
}

rewrite() {
  hotswap-rewrite "$t.elf" ${ISAS:-$cpu $cpu} --output "$t.out" "$@" > "$t.result" 2> "$t.log"
}

fail() {
  echo "case $case: $1" | cat - "$t.log" >&2
  exit 1
}

for case in $(seq "${cases%-*}" "${cases#*-}"); do
  build "$case"
  status=0
  rewrite --check-idempotent "$@" || status=$?
  case $step in
    patch)
      ((status == 0)) && grep -qx 'IDEMPOTENT: YES' "$t.result" || fail "exit $status"
      llvm-objdump -d --mattr=+real-true16 --no-leading-addr "$t.out" | sed 's| *//.*||; s| */\*[^/]*/||g'
      ;;
    unchanged)
      ((status == 0)) && cmp "$t.elf" "$t.out" || fail "exit $status"
      ;;
    refusals)
      ((status == 1)) && [[ ! -e $t.out ]] || fail "exit $status"
      site=$(llvm-nm "$t.elf" | awk '$3 == "site" { print $1 }')
      sed -n "s/ at $(printf 0x%x "0x${site:-0}"):/ at <site>:/; s/^hotswap: error: [^ ]* //p" "$t.log"
      ;;
  esac
done
