format_version: 1
tool_version: '0.1.0'
source_isa: amdgcn-amd-amdhsa--gfx1250
target_isa: amdgcn-amd-amdhsa--gfx1250
entry_trampolines: true
strict_mode: false
trap_unpatchable: false
output: out.co
result: SUCCESS
files:
- path: in.co
  kind: code-object
  status: rewritten
  reason: null
  objects:
  - name: ''
    status: rewritten
    reason: null
    placement: relayout
    displacement_declined: null
    old_bytes: 5192
    new_bytes: 9288
    sites:
      R4-two-address-ds: 1
      R9-mode-write: 2
    retagged: 0
    relabelled_for: null
    notices: []
    refusal_count: 0
    refusals: []
    trap_count:
      old: 0
      new: 0
    traps: []
    kernels:
    - name: stencil
      status: rewritten
      prologue: inline
      entry:
        old: 6400
        new: 6400
      code_bytes:
        old: 92
        new: 120
      sites:
        R4-two-address-ds: 1
        R9-mode-write: 1
      sgprs:
        old: 4
        new: 4
      vgprs:
        old: 16
        new: 16
      waves_per_simd:
        old: 16
        new: 16
      may_trap: false
      added:
        instructions: 4
        waits: 0
        instructions_in_loops: 0
        waits_in_loops: 0
    - name: add
      status: rewritten
      prologue: inline
      entry:
        old: 6656
        new: 6656
      code_bytes:
        old: 84
        new: 104
      sites:
        R9-mode-write: 1
      sgprs:
        old: 8
        new: 8
      vgprs:
        old: 16
        new: 16
      waves_per_simd:
        old: 16
        new: 16
      may_trap: false
      added:
        instructions: 3
        waits: 0
        instructions_in_loops: 0
        waits_in_loops: 0
    functions:
    - name: stencil
      address:
        old: 6400
        new: 6400
      bytes:
        old: 92
        new: 120
    - name: add
      address:
        old: 6656
        new: 6656
      bytes:
        old: 84
        new: 104
