title: The host cannot loop over device memory
question: >-
  I have 100 ints on the GPU and want to multiply each by 20, so I wrote a for loop over the pointer from cudaMalloc. It
  compiles. Why does my program crash?
explanation: >-
  A device pointer has the same C type as any other, but the CPU cannot follow it: the loop's first load is a
  segmentation fault. Do the work in a kernel, and copy the result back. Size the grid from the length, because a launch
  of one block fails past 1,024 elements.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 100}
    - {op: alloc, name: a, space: device, dtype: i32, len: 100}
    - {op: launch, kernel: iota, buffer: a, note: 0 to 99.}
    - {op: sync}
    - {op: read, from: a, len: 1, note: "The first turn of a[i] *= 20 loads a[0] on the CPU."}
    - {op: write, to: a, values: [0]}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 100}
    - {op: alloc, name: a, space: device, dtype: i32, len: 100}
    - {op: launch, kernel: iota, buffer: a, note: 0 to 99.}
    - {op: sync}
    - {op: launch, kernel: scale, buffer: a, factor: 20, note: One thread for each element.}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
