title: A block holds at most 1,024 threads
question: >-
  My kernel, launched as <<<1, n>>>, works up to n = 1024. At 1025 it does nothing, yet cudaDeviceSynchronize reports
  success. Why?
explanation: >-
  A block holds at most 1,024 threads, so the launch is refused and the kernel never runs. Only cudaGetLastError shows
  that: the sync has no failed work to report. Use several blocks, (n + 255) / 256 of 256 threads for example, and check
  for an error after every launch.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 1025}
    - {op: alloc, name: a, space: device, dtype: i32, len: 1025}
    - {op: memset, to: a, value: 0}
    - {op: launch, kernel: fill, buffer: a, value: 7, grid: 1, block: 1025}
    - {op: sync, note: "Succeeds, since nothing was queued."}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a, len: 4}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 1025}
    - {op: alloc, name: a, space: device, dtype: i32, len: 1025}
    - {op: memset, to: a, value: 0}
    - {op: launch, kernel: fill, buffer: a, value: 7, grid: 5, block: 256}
    - {op: sync}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a, len: 4}
