title: An async copy returns before the data arrives
question: >-
  I switched to pinned memory and cudaMemcpyAsync to go faster. Every call succeeds. Why does my host buffer still hold
  its old value?
explanation: >-
  cudaMemcpyAsync into pinned memory only queues the copy behind the stream's earlier work. The host reads the buffer
  before the copy has run. Into pageable memory the same call waits, which hides the mistake. Synchronise the stream
  before reading.
broken:
  steps:
    - {op: alloc, name: host_a, space: pinned, dtype: i32, len: 1}
    - {op: write, to: host_a, values: [123]}
    - {op: alloc, name: a, space: device, dtype: i32, len: 1}
    - {op: stream, name: work}
    - {op: launch, kernel: delay, ms: 50, stream: work, note: Stands for a long computation.}
    - {op: launch, kernel: write, buffer: a, value: 555, stream: work}
    - {op: copy, to: host_a, from: a, async: true, stream: work}
    - {op: read, from: host_a, note: The copy is still queued.}
fixed:
  steps:
    - {op: alloc, name: host_a, space: pinned, dtype: i32, len: 1}
    - {op: write, to: host_a, values: [123]}
    - {op: alloc, name: a, space: device, dtype: i32, len: 1}
    - {op: stream, name: work}
    - {op: launch, kernel: delay, ms: 50, stream: work, note: Stands for a long computation.}
    - {op: launch, kernel: write, buffer: a, value: 555, stream: work}
    - {op: copy, to: host_a, from: a, async: true, stream: work}
    - {op: sync, stream: work}
    - {op: read, from: host_a}
