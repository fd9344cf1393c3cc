//! Follows what is uploaded and what kernels make, for hints about input that is mostly never read and results that
//! nothing reads. Both are legal, so they are only given for a run that has no error and was wholly checked.

use std::sync::Arc;

use super::{probes, report};
use crate::device::Launch;
use crate::emulator::{PointerOrigin, Run, Slices, Touched, Verb};
use crate::explain::{Unusual, WhyUnread};
use crate::program::call_site::CallSite;
use crate::program::state::{Loads, Results, Runtime, Upload};
use crate::rules::{AllocationId, ByteSet, Origin, Place, Site, Space};

/// A shorter gap between what kernels use may be a struct's other members, or a row's padding.
const LEAST_GAP_BYTES: usize = 256;
/// Fewer are more likely a table or a struct of settings.
const LEAST_UPLOAD_BYTES: u64 = 256;

pub fn note_copy(runtime: &mut Runtime, call_site: &CallSite, to: Place, from: Place, bytes: u64) {
    if let Some(id) = from.allocation() {
        note_use(runtime, id, None);
    }
    let space = |place| runtime.cuda.allocations.of(place).map(|it| it.space);
    let is_upload = space(to) == Some(Space::Device) && space(from).is_some_and(Space::is_host_visible);
    let Some(id) = to.allocation().filter(|_| is_upload && to.offset == 0) else { return };
    for results in runtime.suspects.results.values_mut().filter(|it| it.written.contains(&id)) {
        results.overwritten = Some((call_site.at, id));
    }
    if bytes < LEAST_UPLOAD_BYTES {
        return;
    }
    let is_first = !std::mem::replace(&mut runtime.record(id).has_had_upload, true);
    if is_first && !call_site.is_in_library && runtime.cuda.allocations[id].origin != Origin::Variable {
        let upload =
            Upload { at: call_site.at, bytes, used: ByteSet::default(), why: None, launches: runtime.meter.launches() };
        runtime.suspects.uploads.insert(id, upload);
    }
}

/// Something has read the allocation: a kernel of this name, or else a copy or a library, which may have read any of it.
pub fn note_use(runtime: &mut Runtime, id: AllocationId, kernel: Option<&str>) {
    if kernel.is_none() {
        runtime.suspects.uploads.remove(&id);
    }
    for (name, results) in &mut runtime.suspects.results {
        results.is_used = results.is_used || (kernel != Some(name) && results.written.contains(&id));
    }
}

pub fn note_launch(runtime: &mut Runtime, at: Site, launch: &Launch, run: &Run) {
    for touched in &run.touched {
        if !touched.read.is_empty() {
            note_use(runtime, touched.id, Some(&launch.name));
        }
        if runtime.suspects.uploads.contains_key(&touched.id) {
            note_input(runtime, launch, touched);
        }
    }
    if launch.is_of_library {
        return;
    }
    let loads = loads_of(runtime, launch);
    if !runtime.suspects.results.contains_key(&launch.name) {
        let (written, overwritten) = Default::default();
        let results =
            Results { launched_at: at, written, is_used: false, last_launch: 0, has_input: false, overwritten };
        runtime.suspects.results.insert(launch.name.clone(), results);
    }
    let results = runtime.suspects.results.get_mut(&launch.name).expect("it was just added");
    (results.overwritten, results.last_launch) = (None, runtime.meter.launches());
    results.has_input |= run.touched.iter().any(|touched| !touched.read.is_empty());
    // What it calls may print, assert or launch.
    results.is_used |= loads.has_call || launch.program.calls_runtime;
    for touched in run.touched.iter().filter(|touched| !touched.written.is_empty()) {
        // The host reads other memory unseen.
        results.is_used |= runtime.cuda.allocations[touched.id].space != Space::Device;
        results.written.extend((!results.is_used).then_some(touched.id));
    }
}

fn note_input(runtime: &mut Runtime, launch: &Launch, touched: &Touched) {
    let (id, loads) = (touched.id, loads_of(runtime, launch));
    let is_its = |origin: PointerOrigin| match origin {
        PointerOrigin::Parameter(offset) => {
            launch.pointers.iter().any(|it| (it.0, it.1.place.allocation()) == (offset, Some(id)))
        }
        _ => true,
    };
    let upload = runtime.suspects.uploads.get_mut(&id).expect("the caller has seen it");
    // What a kernel only writes is no input: the upload has just cleared it.
    let is_output = touched.read.is_empty();
    if is_output || (upload.why.is_none() && 2 * upload.used.hull().end as u64 >= upload.bytes) {
        runtime.suspects.uploads.remove(&id);
        return;
    }
    upload.used.insert_all(&touched.read);
    upload.used.insert_all(&touched.written);
    if let Some(&(_, axis, line)) = loads.unscaled.iter().find(|it| is_its(it.0) && launch.shape.grid[it.1] > 1) {
        upload.why = Some((Site::at_line(line), WhyUnread::UnscaledBlock(axis)));
    }
    // A search or a look-up reads little by design.
    if launch.is_of_library || loads.has_call || loads.by_data.iter().copied().any(is_its) {
        runtime.suspects.uploads.remove(&id);
    }
}

fn loads_of(runtime: &mut Runtime, launch: &Launch) -> Arc<Loads> {
    probes::probed(runtime, launch).loads.get_or_insert_with(|| Arc::new(find_loads(launch))).clone()
}

fn find_loads(launch: &Launch) -> Loads {
    let Some(code) = Slices::of_kernel(&launch.program, &launch.symbol) else { return Loads::default() };
    let mut loads = Loads { has_call: code.has_call(), ..Loads::default() };
    for (at, op) in code.all().filter_map(|at| Some((at, code.access(at)?))) {
        let is_global = !op.is_private && !matches!(op.origin, PointerOrigin::Shared(_) | PointerOrigin::Local(_));
        if op.verb() == Verb::Load && is_global && !loads.by_data.contains(&op.origin) {
            let index = code.index(at);
            loads.by_data.extend((index.has_data || code.may_end_loop(at)).then_some(op.origin));
            loads.unscaled.extend(index.unscaled_block.map(|(axis, line)| (op.origin, axis, line)));
        }
    }
    loads
}

fn used_bytes(upload: &Upload) -> u64 {
    let whole = 0..upload.bytes as usize;
    let is_long = |gap: &std::ops::Range<usize>| gap.len() >= LEAST_GAP_BYTES || gap.end == whole.end;
    upload.bytes - upload.used.gaps(whole.clone()).filter(is_long).map(|gap| gap.len() as u64).sum::<u64>()
}

/// As the program ends.
pub fn give(runtime: &mut Runtime) {
    if runtime.findings.has_error() || !runtime.findings.report.is_wholly_checked {
        return;
    }
    for (allocation, upload) in std::mem::take(&mut runtime.suspects.uploads) {
        let (bytes, used_bytes) = (upload.bytes, used_bytes(&upload));
        let is_unread = |byte: usize| upload.used.first_in(byte..byte + 1).is_none();
        let is_unusual = match &upload.why {
            Some((_, WhyUnread::ShortGrid(short))) => is_unread(short.first_byte as usize),
            Some((_, WhyUnread::UnscaledBlock(_))) => 2 * used_bytes < bytes,
            // A diagonal, a window or every fourth row is chosen on purpose. Stopping early seldom is.
            None => 2 * used_bytes < bytes && used_bytes == upload.used.hull().end as u64,
        };
        // A program that only measures its copies launches nothing after them.
        if is_unusual && runtime.meter.launches() > upload.launches {
            let (at, why) = upload.why.map_or((upload.at, None), |(at, why)| (at, Some(why)));
            report::hint(runtime, at, &Unusual::UnreadInput { allocation, bytes, used_bytes, why });
        }
    }
    let last_launch = runtime.suspects.results.values().map(|results| results.last_launch).max().unwrap_or(0);
    // One that times its kernels may not want their results.
    for (kernel, results) in std::mem::take(&mut runtime.suspects.results) {
        let is_warm_up = !results.has_input && results.last_launch < last_launch;
        if let Some(&allocation) = results.written.first()
            && !results.is_used
            && !is_warm_up
            && !runtime.suspects.is_timed
        {
            let (at, allocation) = results.overwritten.unwrap_or((results.launched_at, allocation));
            let is_overwritten = results.overwritten.is_some();
            report::hint(runtime, at, &Unusual::UnusedResult { kernel, allocation, is_overwritten });
        }
    }
}
