# The steps that the tests of rules and layout share. A test selects its input by the assembler
# symbol CASE, and finds the input in %t.elf, the result in %t.out and the messages in %t.log.
#
#   %build CASE                 only makes the input
#   %patch CASE [OPTIONS]       rewrites, checks idempotence, and prints the bare instructions
#   %listing CASE [OPTIONS]     the same, but prints the symbols by name, each as "name address
#                               size", and then the instructions, each behind its address
#   %quietly CASE [OPTIONS]     the same, but prints nothing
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

disassemble() {
  llvm-objdump -d --mattr=+real-true16 "$@" "$t.out" | sed 's| */\*[^/]*/||g'
}

fail() {
  echo "case $case: $1" | cat - "$t.log" >&2
  exit 1
}

for case in $(seq "${cases%-*}" "${cases#*-}"); do
  build "$case"
  [[ $step != build ]] || continue
  status=0
  rewrite --check-idempotent "$@" || status=$?
  case $step in
    patch | listing | quietly)
      ((status == 0)) && grep -qx 'IDEMPOTENT: YES' "$t.result" || fail "exit $status"
      ;;&
    patch)
      disassemble --no-leading-addr | sed 's| *//.*||'
      ;;
    listing)
      LC_ALL=C llvm-nm --portability "$t.out" | awk '{ print $1, $3, $4 }'
      disassemble | sed -En 's|^\s*(.*\S) *// 0*([0-9A-F]+):.*|\L\2\E \1|p'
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
