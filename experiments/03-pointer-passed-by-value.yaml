title: A pointer passed by value does not come back
question: >-
  One function allocates my device array and uploads ones. Another launches a kernel that stores i at each index. I pass
  the same pointer to both. Why is the result still all ones?
explanation: >-
  The first function allocated into its own copy of the pointer, so the caller's was never set. The kernel faults on it,
  the copy back fails, and the host array keeps its ones. Have the function hand the pointer back, as its return value
  or through an int**. The caller needs no CUDA call of its own.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 25}
    - {op: write, to: host_a, fill: 1}
    - {op: let, name: a, note: "The caller's pointer, not yet set."}
    - {op: let, name: parameter, value: a, note: The function gets a copy of it.}
    - {op: alloc, name: parameter, space: device, dtype: i32, len: 25}
    - {op: copy, to: parameter, from: host_a}
    - {op: launch, kernel: iota, buffer: a, dtype: i32, len: 25, grid: 1, block: 1, loop: true,
       note: The caller's pointer is still unset.}
    - {op: sync}
    - {op: copy, to: host_a, from: a, len: 25}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 25}
    - {op: write, to: host_a, fill: 1}
    - {op: let, name: a, note: "The caller's pointer, not yet set."}
    - {op: let, name: parameter, value: a, note: The function gets a copy of it.}
    - {op: alloc, name: parameter, space: device, dtype: i32, len: 25}
    - {op: copy, to: parameter, from: host_a}
    - {op: let, name: a, value: parameter, note: The function returns its pointer.}
    - {op: launch, kernel: iota, buffer: a, dtype: i32, len: 25, grid: 1, block: 1, loop: true}
    - {op: sync}
    - {op: copy, to: host_a, from: a, len: 25}
    - {op: read, from: host_a}
