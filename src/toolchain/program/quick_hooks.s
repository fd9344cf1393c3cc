# The first look at each access and each call of host code. It is linked into the checked library, since a call from
# there into the runner costs several times what the look does. Whatever it cannot let pass goes on to the runner's own
# hook, with the stack as it was. `program/abi/hooks.rs` has those, and `program/host/shadow.rs` describes the table.
#
# %rdi is the address. %rax, %rcx and %rdx are free, as at any call.

    .bss
    .balign 8
settings:                       # `Settings` in the runner, which fills them in
thread:         .zero 8         # where `PerThread` lies from %fs
lowest_watched: .zero 8         # and the lowest frame whose end the runner must see
load_alarms:    .zero 8         # in each byte, the flags that a load must show to the runner
store_alarms:   .zero 8
code_start:     .zero 8
code_steps:     .zero 8
functions:      .zero 8         # for each 16 bytes of code, -1 unless the runner must see that function start

    # Straight after `__tsan_init`, and before the program's own constructors.
    .section .init_array.00100, "aw"
    .balign 8
    .quad attach

    .text
attach:
    lea settings(%rip), %rdi
    jmp *gpumem_attach@GOTPCREL(%rip)

    .macro begin name
    .balign 64
    .globl __wrap_\name
    .type __wrap_\name, @function
__wrap_\name:
    .endm

    .macro finish name
9:  jmp *__real_\name@GOTPCREL(%rip)
    .size __wrap_\name, . - __wrap_\name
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
    begin \name
    mov thread(%rip), %rax
    look \bytes, \load, \into
    test %rcx, load_alarms(%rip)
    jnz 9f
    ret
    finish \name
    .endm

    .macro write name, bytes, load, into, store
    begin \name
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

    .macro func_entry name
    begin \name
    unless_watched
    mov thread(%rip), %rax
    cmpq $0, %fs:(%rax)
    je 9f
    mov (%rsp), %rax
    sub code_start(%rip), %rax
    shr $4, %rax
    cmp code_steps(%rip), %rax
    jae 1f
    mov functions(%rip), %rdx
    cmpl $-1, (%rdx, %rax, 4)
    jne 9f
1:  ret
    finish \name
    .endm

    .macro func_exit name
    begin \name
    unless_watched
    ret
    finish \name
    .endm

    .section .note.GNU-stack, "", @progbits
    .text
