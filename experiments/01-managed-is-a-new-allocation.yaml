title: Managed memory is a new allocation
question: >-
  I passed a pointer to my int to cudaMallocManaged, and a kernel stored 555 through it. There was no error.
  Why is my int still 123?
explanation: >-
  cudaMallocManaged does not make existing memory shared. It allocates new memory and overwrites the pointer that you
  give it, so the kernel wrote to the new int and the old one never changed. Allocate first, and use that one pointer on
  both sides. Registering the host variable also works.
broken:
  steps:
    - {op: alloc, name: number, space: host, dtype: i32, len: 1}
    - {op: write, to: number, values: [123]}
    - {op: let, name: pointer, value: number}
    - {op: alloc, name: pointer, space: managed, dtype: i32, len: 1, note: Meant to share the number with the GPU.}
    - {op: launch, kernel: write, buffer: pointer, value: 555}
    - {op: sync}
    - {op: read, from: number}
fixed:
  steps:
    - {op: alloc, name: pointer, space: managed, dtype: i32, len: 1}
    - {op: write, to: pointer, values: [123]}
    - {op: read, from: pointer}
    - {op: launch, kernel: write, buffer: pointer, value: 555}
    - {op: sync}
    - {op: read, from: pointer}
