# Calls the runtime's function in %r11 with the caller's own arguments, and shows its status to gpumem_watch.
# No function of the runtime has a floating-point argument, or more than 16 words of them on the stack.
    .text
watched:
    push %rbp
    mov %rsp, %rbp
    .rept 16
    push 128+8(%rsp)
    .endr
    call *%r11
    mov %eax, %edi
    call gpumem_watch
    leave
    ret

    .macro watch name
    .globl __wrap_\name
    .hidden __wrap_\name
__wrap_\name:
    mov __real_\name@GOTPCREL(%rip), %r11
    jmp watched
    .endm

    .section .note.GNU-stack, "", @progbits
    .text
