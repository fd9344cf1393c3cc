title: Freed memory often still works
question: >-
  I noticed that I call cudaFree on an array before the last kernel that reads it. The answer is right and there is no
  error. Is it safe?
explanation: >-
  No. Freeing changes neither the pointer nor the bytes, and the page stays mapped while another allocation shares it,
  so the old values are often still there. Once the address is reused the kernel reads another array, and once the page
  is unmapped it faults. Free after the last use.
broken:
  steps:
    - {op: alloc, name: result, space: device, dtype: i32, len: 4,
       note: "While this lives, the page that it shares with a stays mapped."}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: alloc, name: host_result, space: host, dtype: i32, len: 4}
    - {op: launch, kernel: iota, buffer: a, start: 1}
    - {op: free, pointer: a}
    - {op: launch, kernel: copy, buffer: result, from: a, note: Reads the freed array.}
    - {op: copy, to: host_result, from: result}
    - {op: read, from: host_result}
fixed:
  steps:
    - {op: alloc, name: result, space: device, dtype: i32, len: 4,
       note: "While this lives, the page that it shares with a stays mapped."}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: alloc, name: host_result, space: host, dtype: i32, len: 4}
    - {op: launch, kernel: iota, buffer: a, start: 1}
    - {op: launch, kernel: copy, buffer: result, from: a}
    - {op: free, pointer: a, note: cudaFree waits for the kernel.}
    - {op: copy, to: host_result, from: result}
    - {op: read, from: host_result}
