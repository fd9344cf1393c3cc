title: An error surfaces late and stays
question: >-
  Suddenly every CUDA call fails with an illegal memory access, even a cudaMemset and a cudaFree of a perfectly good
  array. What is wrong with those calls?
explanation: >-
  Nothing. An earlier kernel stored through a null pointer. Its launch had returned by then, so the fault surfaces at a
  later call, and from there on every CUDA call in the process repeats it. Look at the kernels before the first failure.
  While debugging, sync and check after each launch, or set CUDA_LAUNCH_BLOCKING=1.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: write, to: host_a, fill: 1}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: let, name: flag, note: Never allocated.}
    - {op: launch, kernel: write, buffer: flag, dtype: i32, value: 1, note: The launch itself succeeds.}
    - {op: sync}
    - {op: memset, to: a, value: 0, note: "Unrelated to the kernel, like the calls after it."}
    - {op: launch, kernel: iota, buffer: a}
    - {op: copy, to: host_a, from: a}
    - {op: free, pointer: a}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: write, to: host_a, fill: 1}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: alloc, name: flag, space: device, dtype: i32, len: 1}
    - {op: launch, kernel: write, buffer: flag, dtype: i32, value: 1}
    - {op: sync}
    - {op: memset, to: a, value: 0, note: "Unrelated to the kernel, like the calls after it."}
    - {op: launch, kernel: iota, buffer: a}
    - {op: copy, to: host_a, from: a}
    - {op: free, pointer: a}
    - {op: read, from: host_a}
