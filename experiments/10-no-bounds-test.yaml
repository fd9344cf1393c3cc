title: Right answers do not prove a kernel stays in bounds
question: >-
  I launch 64 threads on 10 elements, with no if (i < len) in the kernel. The values are right and there is no error. Do
  I really need the test?
explanation: >-
  Yes. The 54 extra threads write past the end of the array. Here they land in the padding after a small allocation, so
  nothing shows. With other sizes they overwrite another array or fault. Test the index in any kernel that may get more
  threads than elements.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 10}
    - {op: alloc, name: a, space: device, dtype: i32, len: 10}
    - {op: launch, kernel: iota, buffer: a, grid: 1, block: 64, guard: false, note: Threads 10 to 63 store too.}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 10}
    - {op: alloc, name: a, space: device, dtype: i32, len: 10}
    - {op: launch, kernel: iota, buffer: a, grid: 1, block: 64, note: "With if (i < len), threads 10 to 63 do nothing."}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
