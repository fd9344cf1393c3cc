title: An overrun changes another array
question: >-
  One of my arrays changes during a kernel that is never given its pointer. There is no error. What is writing to it?
explanation: >-
  The kernel stores past the end of a different array. The GPU checks pages, not allocations, and small allocations
  share a page, usually 512 bytes apart. Element 128 of this 100-element array is therefore element 0 of the next one.
  Keep every index below the length.
broken:
  steps:
    - {op: alloc, name: a, space: device, dtype: i32, len: 100, note: "400 bytes, padded to 512."}
    - {op: alloc, name: neighbour, space: device, dtype: i32, len: 4, note: Usually placed right after that padding.}
    - {op: alloc, name: host_neighbour, space: host, dtype: i32, len: 4}
    - {op: launch, kernel: fill, buffer: neighbour, value: 7}
    - {op: launch, kernel: write, buffer: a, index: 128, value: 555, note: 512 bytes from the start of a.}
    - {op: copy, to: host_neighbour, from: neighbour}
    - {op: read, from: host_neighbour}
fixed:
  steps:
    - {op: alloc, name: a, space: device, dtype: i32, len: 100, note: "400 bytes, padded to 512."}
    - {op: alloc, name: neighbour, space: device, dtype: i32, len: 4, note: Usually placed right after that padding.}
    - {op: alloc, name: host_neighbour, space: host, dtype: i32, len: 4}
    - {op: launch, kernel: fill, buffer: neighbour, value: 7}
    - {op: launch, kernel: write, buffer: a, index: 99, value: 555, note: The last element of a.}
    - {op: copy, to: host_neighbour, from: neighbour}
    - {op: read, from: host_neighbour}
