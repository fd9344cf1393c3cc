title: Threads that share a counter lose updates
question: >-
  A million threads each add 1 to my counter. Why is the total tiny, and not always the same?
explanation: >-
  Adding 1 is a load, an add and a store. Thousands of threads load the same old value and store the same new one, so
  nearly all the additions are lost, with no error. atomicAdd makes the three one indivisible step.
broken:
  steps:
    - {op: alloc, name: total, space: device, dtype: i32, len: 1}
    - {op: alloc, name: host_total, space: host, dtype: i32, len: 1}
    - {op: memset, to: total, value: 0}
    - {op: launch, kernel: count, buffer: total, grid: 1000, block: 1000, atomic: false, note: "*total += 1"}
    - {op: copy, to: host_total, from: total}
    - {op: read, from: host_total}
fixed:
  steps:
    - {op: alloc, name: total, space: device, dtype: i32, len: 1}
    - {op: alloc, name: host_total, space: host, dtype: i32, len: 1}
    - {op: memset, to: total, value: 0}
    - {op: launch, kernel: count, buffer: total, grid: 1000, block: 1000, atomic: true, note: "atomicAdd(total, 1)"}
    - {op: copy, to: host_total, from: total}
    - {op: read, from: host_total}
