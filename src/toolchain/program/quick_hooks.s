# The first look at each access and each call of host code. It is linked into each checked module, since a call from
# there into the runtime costs several times what the look does. Whatever it cannot let pass goes on to the runtime's own
# hook, whose name has `gpumem` in front, with the stack as it was. `program/abi/hooks.rs` has those, and `program/host/shadow.rs` describes the table.
#
# %rdi is the address. %rax, %rcx and %rdx are free, as at any call.

    .pushsection .bss
    .balign 8
settings:                       # `Settings` in the runtime, which fills them in
thread:         .zero 8         # where `PerThread` lies from %fs
lowest_watched: .zero 8         # and the lowest frame whose end the runtime must see
load_alarms:    .zero 8         # in each byte, the flags that a load must show to the runtime
store_alarms:   .zero 8
code_start:     .zero 8
functions:      .zero 8         # a `LayoutSlot` for each 16 bytes of this module's code

    # A runtime that was loaded late has no variables at a fixed place from %fs. These stand in for them: the first word
    # stays zero, which sends every hook on to the runtime.
    .section .tbss, "awT", @nobits
    .balign 8
idle:           .zero 24

    # Before the module's own constructors.
    .section .init_array.00099, "aw"
    .balign 8
    .quad attach

    .text
attach:
    mov idle@gottpoff(%rip), %rax
    mov %rax, thread(%rip)
    mov %rax, lowest_watched(%rip)
    lea settings(%rip), %rdi
    jmp *gpumem_attach@GOTPCREL(%rip)

    # By the mark before it, `program/host/machine_code.rs` knows a hook, and whether it is that of a store.
    .macro begin name, mark
    .balign 16
    .skip 8
    .ascii "gpumem:\mark"
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .endm

    .macro finish name
9:  jmp *gpumem\name@GOTPCREL(%rip)
    .size \name, . - \name
    .endm

    # With `thread` in %rax, puts the access's flags in %rcx and leaves them at (%rdx, %rax).
    .macro look bytes, load, into
    mov %fs:(%rax), %rdx
    test %rdx, %rdx
    jz 9f
    mov %rdi, %rax
    shr $32, %rax
    cmp $0x8000, %rax
    jae 9f
    mov (%rdx, %rax, 8), %rdx
    test %rdx, %rdx
    jz 9f
    mov %edi, %eax
    shr $16, %eax
    mov (%rdx, %rax, 8), %rdx
    test %rdx, %rdx
    jz 9f
    movzwl %di, %eax
    cmp $0x10000 - \bytes, %eax
    ja 9f
    \load (%rdx, %rax), \into
    .endm

    .macro read name, bytes, load, into
    begin \name, r
    mov thread(%rip), %rax
    look \bytes, \load, \into
    test %rcx, load_alarms(%rip)
    jnz 9f
    ret
    finish \name
    .endm

    .macro write name, bytes, load, into, store
    begin \name, w
    mov thread(%rip), %rax
    mov (%rsp), %rcx
    mov %rdi, %fs:8(%rax)
    mov %rcx, %fs:16(%rax)
    look \bytes, \load, \into
    test %rcx, %rcx
    jnz 1f
    ret
1:  test %rcx, store_alarms(%rip)
    jnz 9f
    test $1, %dl                # a shared page
    jnz 9f
    \store $0, (%rdx, %rax)
    ret
    finish \name
    .endm

    .macro unless_watched
    mov lowest_watched(%rip), %rax
    cmp %fs:(%rax), %rbp
    jae 9f
    .endm

    read __tsan_read1, 1, movzbl, %ecx
    read __tsan_read2, 2, movzwl, %ecx
    read __tsan_read4, 4, movl, %ecx
    read __tsan_read8, 8, movq, %rcx
    write __tsan_write1, 1, movzbl, %ecx, movb
    write __tsan_write2, 2, movzwl, %ecx, movw
    write __tsan_write4, 4, movl, %ecx, movl
    write __tsan_write8, 8, movq, %rcx, movq

    # The runtime gets the function's slot as its argument. It is null for code that runs before `attach`.
    begin __tsan_func_entry, f
    mov functions(%rip), %rdi
    test %rdi, %rdi
    jz 9f
    mov (%rsp), %rax
    sub code_start(%rip), %rax
    shr $4, %rax
    lea (%rdi, %rax, 8), %rdi
    unless_watched
    mov thread(%rip), %rax
    cmpq $0, %fs:(%rax)
    je 9f
    cmpq $1, (%rdi)
    jne 9f
    ret
    finish __tsan_func_entry

    begin __tsan_func_exit, f
    unless_watched
    ret
    finish __tsan_func_exit

    .popsection
