title: Memory is freed once
question: >-
  My results are right, but a cudaFree in my cleanup code returns an invalid argument error. The pointer is not null.
  What is wrong with it?
explanation: >-
  It was freed already, and cudaFree does not clear the pointer. Here the driver notices and refuses. Had a later
  allocation taken the same address, the second call would have freed that one with no error. Free each allocation once,
  or set the pointer to null afterwards: freeing null does nothing.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: launch, kernel: iota, buffer: a}
    - {op: copy, to: host_a, from: a}
    - {op: free, pointer: a}
    - {op: free, pointer: a, note: The cleanup code frees it again.}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: launch, kernel: iota, buffer: a}
    - {op: copy, to: host_a, from: a}
    - {op: free, pointer: a}
    - {op: let, name: a, value: "null"}
    - {op: free, pointer: a, note: Freeing null is harmless.}
    - {op: read, from: host_a}
