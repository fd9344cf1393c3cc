title: The device heap is 8 MiB
question: >-
  My GPU has many gigabytes free, yet a kernel that makes a 16 MiB array with new fails with an illegal address. Why?
explanation: >-
  new in a kernel draws on a separate heap, 8 MiB by default however large the GPU is. When that runs out, new returns
  null with no error, and the first store faults. Allocate large arrays from the host with cudaMalloc. Or raise
  cudaLimitMallocHeapSize before the first kernel, and test what new returns.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 1}
    - {op: write, to: host_a, values: [0]}
    - {op: alloc, name: result, space: device, dtype: i32, len: 1}
    - {op: alloc, name: a, space: heap, dtype: i32, len: 4194304, note: "16 MiB, so new returns null."}
    - {op: launch, kernel: write, buffer: a, value: 555}
    - {op: launch, kernel: copy, buffer: result, from: a, len: 1}
    - {op: sync}
    - {op: copy, to: host_a, from: result}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 1}
    - {op: write, to: host_a, values: [0]}
    - {op: alloc, name: result, space: device, dtype: i32, len: 1}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4194304, note: "The same 16 MiB, from cudaMalloc."}
    - {op: launch, kernel: write, buffer: a, value: 555}
    - {op: launch, kernel: copy, buffer: result, from: a, len: 1}
    - {op: sync}
    - {op: copy, to: host_a, from: result}
    - {op: read, from: host_a}
