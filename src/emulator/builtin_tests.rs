//! The project's own kernels, as the PTX that a GPU is given, held to the CPU back end. Any finding fails a test.

use std::collections::HashMap;

use strum::VariantArray;

use super::{EmulatorBudget, GlobalMemory, Launch, Mark, PageMarks, Program, address_of, load, run};
use crate::array::{DType, Element, Scalar, Stats, Sum, with_element};
use crate::backend::{Kernel, cpu::kernels as cpu};
use crate::rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Shape, Site, Space};

/// More than a warp of packs, and no whole number of them.
const LEN: u64 = 1003;
const PREFETCH_BYTES: u64 = 256;

struct Device {
    cuda: Context,
    program: Program,
    /// By address.
    memory: HashMap<u64, Vec<u8>>,
    variables: HashMap<String, u64>,
}

impl Device {
    fn with(module: &str) -> Self {
        let ptx = std::fs::read_to_string(format!("{}/kernels/ptx/{module}.ptx", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let platform = Platform { pageable_access: Some(false), ..Platform::UNKNOWN };
        let (mut cuda, mut memory, mut variables) = (Context::new(platform), HashMap::new(), HashMap::new());
        let (program, _) = load(&[&ptx], &[], &mut |variable| {
            let id = cuda.allocations.add(Allocation::new(Space::Device, variable.bytes, Origin::Variable));
            memory.insert(address(&cuda, id), vec![0; variable.bytes as usize]);
            variables.insert(variable.name, address(&cuda, id));
            (id, None)
        })
        .unwrap();
        Self { cuda, program, memory, variables }
    }

    fn upload(&mut self, bytes: &[u8]) -> u64 {
        let allocation = Allocation::new(Space::Device, bytes.len() as u64, Origin::Allocated(Site(0)));
        let id = self.cuda.allocations.add(allocation);
        self.memory.insert(address(&self.cuda, id), bytes.to_vec());
        address(&self.cuda, id)
    }

    fn launch(&mut self, kernel: &str, [grid, block]: [u32; 2], arguments: &[u64]) {
        let shape = Shape { grid: [grid, 1, 1], block: [block, 1, 1], static_shared_bytes: 0, dynamic_shared_bytes: 0 };
        let launch = Launch::new(kernel, shape, bytemuck::cast_slice(arguments).to_vec(), Site(1));
        let mut budget = EmulatorBudget { instructions: 10_000_000, memory_bytes: 1 << 28, threads: 2, deadline: None };
        let ran = run(&self.program, &launch, None, &mut self.cuda, &mut self.memory, &mut budget);
        assert!(ran.found.is_empty(), "{kernel}: {:?}", ran.found);
        assert_eq!((ran.stop, ran.has_dropped_threads), (None, false), "{kernel}");
        for touched in ran.touched {
            self.memory.insert(address(&self.cuda, touched.id), touched.data);
        }
    }

    /// Runs a kernel whose first parameter is the array that it changes, and gives that array.
    fn apply(&mut self, kernel: &str, array: &[u8], others: &[u64]) -> Vec<u8> {
        let a = self.upload(array);
        let threads = if kernel.starts_with("write") { [1, 1] } else { [8, 64] };
        self.launch(kernel, threads, &[&[a], others].concat());
        self.memory[&a].clone()
    }
}

impl GlobalMemory for HashMap<u64, Vec<u8>> {
    fn lend(&mut self, cuda: &Context, id: AllocationId) -> Option<Vec<u8>> {
        self.remove(&address(cuda, id))
    }

    fn page_in(&mut self, _: &Context, _: AllocationId, _: usize, _: &mut [u8]) -> Option<PageMarks> {
        Some(PageMarks::Uniform(Mark::DEFINED))
    }
}

fn address(cuda: &Context, id: AllocationId) -> u64 {
    address_of(Place::start_of(id), &cuda.allocations).unwrap()
}

fn scattered(dtype: DType, step: u64) -> Vec<u8> {
    let element = |index| Scalar::from_index(dtype, (index * step + 3) % 241).bits.to_le_bytes();
    (0..LEN).flat_map(|index| element(index).into_iter().take(dtype.size() as usize)).collect()
}

fn on_cpu(kernel: Kernel, dtype: DType, array: &[u8]) -> Vec<u8> {
    let mut bytes = array.to_vec();
    cpu::run(kernel, dtype, &mut bytes, None);
    bytes
}

#[test]
fn scale_iota_fill_and_write_give_the_cpus_results() {
    let [mut scale, mut iota, mut fill, mut write] = ["scale", "iota", "fill", "write"].map(Device::with);
    for &dtype in DType::VARIANTS {
        let (array, arithmetic, width) = (scattered(dtype, 37), dtype.unsigned(), dtype.size() * 8);
        let [x, y] = [23, 7].map(|value| Scalar::from_index(dtype, value));
        for addend in [None, Some(y)] {
            let emulated = scale.apply(
                &format!("scale_{arithmetic}"),
                &array,
                &[LEN, x.bits, y.bits, addend.is_some().into(), PREFETCH_BYTES],
            );
            assert_eq!(emulated, on_cpu(Kernel::Scale { factor: x, addend }, dtype, &array), "{dtype}");
        }
        let emulated = iota.apply(&format!("iota_{arithmetic}"), &array, &[LEN, x.bits, y.bits]);
        assert_eq!(emulated, on_cpu(Kernel::Iota { start: x, step: y }, dtype, &array), "{dtype}");
        let emulated = fill.apply(&format!("fill_u{width}"), &array, &[LEN, x.bits]);
        assert_eq!(emulated, on_cpu(Kernel::Fill { value: x }, dtype, &array), "{dtype}");
        let emulated = write.apply(&format!("write_u{width}"), &array, &[LEN - 1, x.bits]);
        assert_eq!(emulated, on_cpu(Kernel::Write { index: LEN - 1, value: x }, dtype, &array), "{dtype}");
    }
}

#[test]
fn multiply_gives_the_cpus_results_by_parameter_and_by_symbol() {
    let mut device = Device::with("multiply");
    for &dtype in DType::VARIANTS {
        let (array, operand, arithmetic) = (scattered(dtype, 37), scattered(dtype, 101), dtype.unsigned());
        let mut expected = array.clone();
        with_element!(arithmetic, T => {
            for (a, &c) in bytemuck::cast_slice_mut::<_, T>(&mut expected).iter_mut().zip(bytemuck::cast_slice(&operand)) {
                *a = a.times(c);
            }
        });
        let c = device.upload(&operand);
        assert_eq!(
            device.apply(&format!("multiply_{arithmetic}"), &array, &[LEN, c, PREFETCH_BYTES]),
            expected,
            "{dtype}"
        );
        device.memory.insert(device.variables["multiplier"], c.to_le_bytes().to_vec());
        assert_eq!(
            device.apply(&format!("multiply_by_symbol_{arithmetic}"), &array, &[LEN, PREFETCH_BYTES]),
            expected,
            "{dtype}"
        );
    }
}

#[test]
fn transpose_gives_the_cpus_results() {
    let mut device = Device::with("transpose");
    let axes = [[59, 17], [17, 1]];
    for &dtype in DType::VARIANTS {
        let array = scattered(dtype, 37);
        let mut expected = vec![0; array.len()];
        cpu::transpose(dtype, &mut expected, &array, &axes);
        let arguments = [device.upload(&array), LEN, device.upload(bytemuck::cast_slice(&axes)), 2];
        assert_eq!(device.apply(&format!("transpose_u{}", dtype.size() * 8), &array, &arguments), expected, "{dtype}");
    }
}

#[test]
fn stats_gives_the_cpus_results() {
    let mut device = Device::with("stats");
    for &dtype in DType::VARIANTS {
        let array = scattered(dtype, 37);
        let (a, summary) = (device.upload(&array), device.upload(&[0; 40]));
        device.launch(&format!("stats_{dtype}"), [1, 64], &[a, LEN, summary]);
        let [min, max, low, high, nan_count]: [u64; 5] = bytemuck::pod_read_unaligned(&device.memory[&summary]);
        let sum = match dtype.is_float() {
            true => Sum::Rounded(f64::from_bits(low)),
            false => Sum::Exact((i128::from(high as i64) << 32) + i128::from(low as i64)),
        };
        let extremes = Some((Scalar { dtype, bits: min }, Scalar { dtype, bits: max }));
        assert_eq!(Stats { extremes, sum, nan_count }, cpu::stats(dtype, &array), "{dtype}");
    }
}

#[test]
fn the_heap_keeps_what_is_copied_into_it() {
    let mut device = Device::with("heap");
    let array = scattered(DType::U8, 37);
    let (slot, from) = (device.upload(&[0; 8]), device.upload(&array));
    device.launch("heap_new", [1, 1], &[slot, LEN]);
    let block = bytemuck::pod_read_unaligned(&device.memory[&slot]);
    device.memory.insert(block, vec![0; array.len()]);
    device.launch("heap_copy", [1, 64], &[block, from, LEN]);
    assert_eq!(device.apply("heap_copy", &[0; LEN as usize], &[block, LEN]), array);
    device.launch("heap_delete", [1, 1], &[block]);
}
