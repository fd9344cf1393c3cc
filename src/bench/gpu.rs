//! The GPU as the suites use it: owned blocks of each kind of memory, the kernels of `kernels/bench`, and timing.
//!
//! Its `unsafe` blocks share one argument: every range is cut from a live `Block`, and suites wait for the GPU before
//! they drop one or touch it from the host.
#![expect(unsafe_code, reason = "passes addresses to the driver")]

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::Result;
use super::region::{Chase, Faults, LINE_BYTES, MAX_LOGGED, Pattern, Region, StreamKernel, Sweep, Walk};
use crate::backend::cuda::block::{Block, Source};
use crate::backend::cuda::driver::{self, Event, Function, Stream};
use crate::backend::cuda::kernels::{ONE_THREAD, Streaming, load_ptx};
use crate::backend::{Attributes, LaunchShape};

pub const PAGE_BYTES: u64 = 4096;
/// About 150 µs, in which the host can queue some dozens of copies.
const HOLD_CYCLES: u64 = 300_000;
const RESULT_BYTES: u64 = 64 << 10;

pub struct Gpu {
    pub attributes: Attributes,
    pub streams: [Stream; 2],
    events: [Event; 3],
    functions: HashMap<&'static str, Function>,
    streaming: Streaming,
    /// Where kernels add up totals and log faults.
    tally: Block,
    /// Where kernels leave results that the host needs at once.
    mailbox: Block,
}

/// Bytes of a `Block`.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    block: &'a Block,
    offset: u64,
    pub bytes: u64,
}

impl<'a> Span<'a> {
    pub fn of(block: &'a Block, bytes: Range<u64>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= block.bytes(), "a span lies inside its block");
        Self { block, offset: bytes.start, bytes: bytes.end - bytes.start }
    }

    pub fn whole(block: &'a Block) -> Self {
        Self::of(block, 0..block.bytes())
    }

    fn address(self) -> u64 {
        self.block.address() + self.offset
    }
}

impl Gpu {
    pub fn new(attributes: Attributes) -> Result<Self> {
        let modules: [(_, &[&str]); 6] = [
            (load_ptx!("stream")?, &["stream_copy", "stream_mul", "stream_add", "stream_triad", "stream_dot"]),
            (load_ptx!("sweep")?, &["sweep"]),
            (load_ptx!("access")?, &["strided", "shuffled", "read_pages", "copy_packs"]),
            (load_ptx!("latency")?, &["link", "chase", "time_heap"]),
            (load_ptx!("iota")?, &["iota_u32"]),
            (load_ptx!("hold")?, &["hold"]),
        ];
        let functions =
            modules.iter().flat_map(|(module, names)| names.iter().map(|&name| Ok((name, module.function(name)?))));
        Ok(Self {
            functions: functions.collect::<Result<_>>()?,
            streams: [Stream::new(false)?, Stream::new(false)?],
            events: [Event::new()?, Event::new()?, Event::new()?],
            streaming: Streaming::new(&attributes),
            tally: Block::new(Source::Device, RESULT_BYTES)?,
            mailbox: Block::new(Source::Pinned, RESULT_BYTES)?,
            attributes,
        })
    }

    pub fn region(&self, bytes: u64) -> Result<GpuRegion<'_>> {
        Ok(GpuRegion { gpu: self, block: Block::new(Source::Device, bytes)? })
    }

    pub fn wait(&self) -> Result<()> {
        Ok(driver::synchronize()?)
    }

    /// The GPU's own time for what `queue` puts on the streams, which are held until it is all there.
    pub fn time(&self, queue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let ([first, second], [start, joined, end]) = (&self.streams, &self.events);
        self.launch(0, "hold", ONE_THREAD, &[HOLD_CYCLES])?;
        first.record(start)?;
        second.wait_for(start)?;
        queue()?;
        second.record(joined)?;
        first.wait_for(joined)?;
        first.record(end)?;
        self.wait()?;
        Ok(end.since(start)?)
    }

    pub fn copy(&self, stream: usize, to: Span, from: Span) -> Result<()> {
        // SAFETY: see the module's note.
        Ok(unsafe { self.streams[stream].copy(to.address(), from.address(), to.bytes.min(from.bytes)) }?)
    }

    /// Half the threads that fit, so that one in each direction can run at once.
    pub fn copy_by_kernel(&self, stream: usize, to: Span, from: Span) -> Result<()> {
        let shape = LaunchShape { grid: self.attributes.multiprocessors, block: 512 };
        self.launch(stream, "copy_packs", shape, &[to.address(), from.address(), to.bytes.min(from.bytes) / 16])
    }

    pub fn sweep(&self, span: Span, sweep: Sweep) -> Result<(Duration, Faults)> {
        let encode = |pattern: Option<Pattern>| match pattern {
            None => [0, 0],
            Some(Pattern::Constant(seed)) => [1, seed],
            Some(Pattern::Address(seed)) => [2, seed],
            Some(Pattern::Random(seed)) => [3, seed],
        };
        let (check, write, log) = (encode(sweep.check), encode(sweep.write), self.tally.address());
        let arguments =
            [span.address(), span.bytes / 16, check[0], check[1], write[0], write[1], sweep.descending.into(), log];
        self.clear_total()?;
        let time = self.time(|| self.launch(0, "sweep", self.streaming.shape(span.bytes), &arguments))?;
        let log: [u64; 1 + 2 * MAX_LOGGED] = self.fetch(Span::whole(&self.tally))?;
        let logged = log[1..].chunks(2).take(log[0] as usize).map(|entry| (entry[0], entry[1])).collect();
        Ok((time, Faults { count: log[0], logged }))
    }

    /// Queues a kernel that adds the words of `touched` pages to the total.
    pub fn read_pages(&self, span: Span, touched: u64) -> Result<()> {
        let shape = LaunchShape { grid: self.resident(256).grid.min(touched as u32), block: 256 };
        self.launch(0, "read_pages", shape, &[span.address(), touched, span.bytes / PAGE_BYTES, self.tally.address()])
    }

    pub fn clear_total(&self) -> Result<()> {
        self.store(Span::whole(&self.tally), &[0; 8])
    }

    pub fn total(&self) -> Result<u64> {
        self.fetch::<1>(Span::whole(&self.tally)).map(|[total]| total)
    }

    /// The time of one `new` and `delete` in a kernel; `None` if the heap had no room.
    pub fn time_heap(&self, bytes: u64) -> Result<Option<Duration>> {
        self.launch(0, "time_heap", ONE_THREAD, &[bytes, self.mailbox.address()])?;
        self.wait()?;
        Ok(Some(Duration::from_nanos(self.mailbox.words()[0])).filter(|time| !time.is_zero()))
    }

    fn chase(&self, lines: &Block, next: &[u32], chase: Chase) -> Result<(Vec<Duration>, u32)> {
        let (lines, count) = (Span::of(lines, 0..next.len() as u64 * LINE_BYTES).address(), next.len() as u64);
        let order = Block::new(Source::Device, 4 * count)?;
        self.store(Span::whole(&order), bytemuck::cast_slice(next))?;
        self.launch(0, "link", self.streaming.shape(16 * count), &[lines, order.address(), count])?;
        self.launch(
            0,
            "chase",
            ONE_THREAD,
            &[lines, chase.warm_hops, chase.hops, chase.samples.min(64), self.mailbox.address()],
        )?;
        self.wait()?;
        let results = &self.mailbox.words()[..=chase.samples as usize];
        Ok((
            results[1..].iter().copied().map(Duration::from_nanos).collect(),
            (results[0].wrapping_sub(lines) / LINE_BYTES) as u32,
        ))
    }

    fn store(&self, to: Span, bytes: &[u8]) -> Result<()> {
        // SAFETY: see the module's note. The source is borrowed until the wait is over.
        unsafe { self.streams[0].copy(to.address(), bytes.as_ptr() as u64, to.bytes.min(bytes.len() as u64)) }?;
        self.wait()
    }

    fn fetch<const WORDS: usize>(&self, from: Span) -> Result<[u64; WORDS]> {
        self.copy(0, Span::of(&self.mailbox, 0..8 * WORDS as u64), from)?;
        self.wait()?;
        Ok(std::array::from_fn(|index| self.mailbox.words()[index]))
    }

    /// As many blocks as run at once.
    fn resident(&self, block: u32) -> LaunchShape {
        LaunchShape {
            grid: self.attributes.multiprocessors * (self.attributes.max_threads_per_multiprocessor / block),
            block,
        }
    }

    fn launch(&self, stream: usize, name: &str, shape: LaunchShape, arguments: &[u64]) -> Result<()> {
        // SAFETY: see the module's note.
        Ok(unsafe { self.streams[stream].launch(self.functions[name], shape, arguments) }?)
    }
}

pub struct GpuRegion<'a> {
    gpu: &'a Gpu,
    block: Block,
}

impl GpuRegion<'_> {
    fn words(&self, words: Range<u64>) -> Span<'_> {
        Span::of(&self.block, 8 * words.start..8 * words.end)
    }
}

impl Region for GpuRegion<'_> {
    fn address(&self) -> u64 {
        self.block.address()
    }

    fn sweep(&mut self, words: Range<u64>, sweep: Sweep) -> Result<(Duration, Faults)> {
        self.gpu.sweep(self.words(words), sweep)
    }

    fn word(&mut self, index: u64) -> Result<u64> {
        self.gpu.fetch(self.words(index..index + 1)).map(|[word]| word)
    }

    fn set_word(&mut self, index: u64, value: u64) -> Result<()> {
        self.gpu.store(self.words(index..index + 1), &value.to_le_bytes())
    }

    fn stream(&mut self, kernel: StreamKernel, len: u64, scalar: f64) -> Result<f64> {
        let (gpu, [a, b, c]) = (self.gpu, [0, 1, 2].map(|array| self.words(array * len..(array + 1) * len).address()));
        let name = ["stream_copy", "stream_mul", "stream_add", "stream_triad", "stream_dot"][kernel as usize];
        let dot_shape = gpu.resident(512);
        let ((shape, ahead), third, sums) = match kernel {
            StreamKernel::Copy | StreamKernel::Mul => (gpu.streaming.prefetching(8 * len), c, 0),
            StreamKernel::Add | StreamKernel::Triad => ((gpu.streaming.shape(8 * len), 0), c, 0),
            StreamKernel::Dot => ((dot_shape, 0), gpu.mailbox.address(), dot_shape.grid as usize),
        };
        gpu.launch(0, name, shape, &[a, b, third, len / 2, scalar.to_bits(), ahead])?;
        gpu.streams[0].synchronize()?;
        Ok(gpu.mailbox.words()[..sums].iter().copied().map(f64::from_bits).sum())
    }

    fn number(&mut self, len: u64) -> Result<()> {
        let elements = Span::of(&self.block, 0..4 * len);
        self.gpu.launch(0, "iota_u32", self.gpu.streaming.shape(elements.bytes), &[elements.address(), len, 0, 1])
    }

    fn gather(&mut self, walk: Walk, count: u64) -> Result<(Duration, u64)> {
        let (name, first, second, last) = match walk {
            Walk::Strided { stride, offset } => ("strided", stride, offset, walk.index(count as u32 - 1).into()),
            Walk::Shuffled { run_bits, place_bits } => {
                ("shuffled", run_bits, place_bits, (1_u64 << (run_bits + place_bits)) - 1)
            }
        };
        let (gpu, elements) = (self.gpu, Span::of(&self.block, 0..4 * (last + 1)));
        gpu.clear_total()?;
        let arguments = [elements.address(), count, gpu.tally.address(), first.into(), second.into()];
        Ok((gpu.time(|| gpu.launch(0, name, gpu.resident(512), &arguments))?, gpu.total()?))
    }

    fn chase(&mut self, next: &[u32], chase: Chase) -> Result<(Vec<Duration>, u32)> {
        self.gpu.chase(&self.block, next, chase)
    }

    fn chase_across_bus(&mut self, next: &[u32], chase: Chase) -> Result<Option<(Vec<Duration>, u32)>> {
        self.gpu.chase(&Block::new(Source::Pinned, next.len() as u64 * LINE_BYTES)?, next, chase).map(Some)
    }
}
