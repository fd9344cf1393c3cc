//! Hears what a runner says while a user's program is in it, and trusts none of it. Allocations on the real runtime are
//! charged to the caller's budget. A report is held to what the runtime could have sent, and to a size that is fit to
//! pass on.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::control::{Control, Stage};
use crate::backend::{DeviceInfo, Kind};
use crate::document::{self, cut_short};
use crate::emulator::Side;
use crate::engine::{Ledger, Owner, Pool, Reservation, room_on_device};
use crate::explain::MemoryState;
use crate::program::{Checked, Line};
use crate::rules::Site;
use crate::runner::pool::CONTEXT_BYTES;
use crate::runner::protocol::{FromProgram, Granted, LEAST_GRANT_BYTES};
use crate::runner::{Error, Result, frame};
use crate::toolchain::program::SourceFile;
use crate::worker::Worker;

const MAX_QUOTED_CHARS: usize = 400;

pub enum Listener<'a> {
    Checker(Validator),
    /// The runner holds the grants too, until it is reaped. The worker knows what the device has free.
    Observer(Arc<Mutex<Grants>>, &'a Worker),
}

#[derive(Default)]
pub struct Heard {
    /// The latest.
    pub checked: Option<Checked>,
    pub has_failed_call: bool,
    pub has_forked: bool,
}

impl Listener<'_> {
    /// Goes on until the channel is closed.
    pub async fn listen(
        &self,
        channel: &mut BufReader<UnixStream>,
        heard: &mut Heard,
        control: &Control,
    ) -> Result<()> {
        loop {
            let message = match frame::receive(channel).await {
                Ok(message) => message,
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(Error::InvalidReport(cut_short(&error.to_string(), MAX_QUOTED_CHARS)));
                }
                Err(_) => return Ok(()),
            };
            match (self, message) {
                (_, FromProgram::NotLoaded(why)) => {
                    let why = cut_short(&why, MAX_QUOTED_CHARS);
                    return Err(Error::SourceUnsupported(format!(
                        "the program was built, but cannot be loaded: {why}"
                    )));
                }
                (Self::Checker(validator), FromProgram::Checked(mut checked)) => {
                    validator.check(&checked).map_err(Error::InvalidReport)?;
                    validator.trim(&mut checked);
                    heard.has_failed_call = checked.has_failed_call;
                    heard.checked = Some(*checked);
                }
                (Self::Checker(_), FromProgram::Progress(mut progress)) => {
                    progress.kernel = progress.kernel.map(|name| cut_short(&name, MAX_QUOTED_CHARS));
                    control.set_stage(Stage::Running(Some(progress)));
                }
                (Self::Checker(_), FromProgram::Forked) => heard.has_forked = true,
                (Self::Observer(..), FromProgram::CallFailed) => heard.has_failed_call = true,
                (Self::Observer(grants, worker), FromProgram::Reserve(kind, bytes)) if kind != Kind::Heap => {
                    let granted = reserve(&mut *grants.lock().await, worker, kind, bytes).await?;
                    // If it has gone, the next read tells.
                    let _ = channel.write_all(&frame::encode(&granted)).await;
                }
                (Self::Observer(grants, _), FromProgram::Release(kind)) => grants.lock().await.release(kind),
                _ => return Err(Error::InvalidReport("it answered out of turn".into())),
            }
        }
    }
}

async fn reserve(grants: &mut Grants, worker: &Worker, kind: Kind, bytes: u64) -> Result<Granted> {
    let mut free_bytes = None;
    if grants.needs_free_bytes(kind) {
        let answer = worker.call_patiently(|engine| engine.free_bytes()).await;
        free_bytes = Some(answer.map_err(|error| Error::Failed(error.to_string()))?);
    }
    Ok(Granted(grants.reserve(kind, bytes, free_bytes)))
}

pub struct Grants {
    ledger: Arc<Ledger>,
    device: Arc<DeviceInfo>,
    owner: Owner,
    /// Oldest first.
    held: Vec<(Kind, u64, Reservation)>,
    /// Those of them that may be in host memory.
    pub host_bytes: Arc<AtomicU64>,
    /// Why the first was refused.
    pub refusal: Option<String>,
}

impl Grants {
    pub fn new(ledger: Arc<Ledger>, device: Arc<DeviceInfo>, owner: Owner) -> Self {
        Self { ledger, device, owner, held: Vec::new(), host_bytes: Arc::default(), refusal: None }
    }

    /// Whether `reserve` has to be told what the device has free, which only managed memory makes necessary.
    pub fn needs_free_bytes(&self, kind: Kind) -> bool {
        kind == Kind::Managed || (kind == Kind::Device && self.ledger.gauge(Pool::Managed).used() > 0)
    }

    pub fn reserve(&mut self, kind: Kind, bytes: u64, free_bytes: Option<u64>) -> bool {
        let outcome = self.try_reserve(kind, bytes.max(LEAST_GRANT_BYTES), free_bytes);
        outcome.map_err(|why| self.refusal.get_or_insert(why)).is_ok()
    }

    fn try_reserve(&mut self, kind: Kind, bytes: u64, free_bytes: Option<u64>) -> std::result::Result<(), String> {
        // First, so that two programs cannot both be given the same room.
        let reservation =
            self.ledger.reserve(Some(self.owner), &[(kind.into(), bytes)]).map_err(|it| it.to_string())?;
        if let Some(free_bytes) = free_bytes {
            let other_managed = self.ledger.gauge(Pool::Managed).used() - if kind == Kind::Managed { bytes } else { 0 };
            // The program may not have made its context yet.
            let room = room_on_device(&self.device, free_bytes, other_managed).saturating_sub(CONTEXT_BYTES);
            if bytes > room {
                return Err(crate::engine::Error::DeviceFull { kind, bytes, free_bytes: room }.to_string());
            }
        }
        self.held.push((kind, bytes, reservation));
        self.host_bytes.fetch_add(on_host(kind, bytes), Ordering::Relaxed);
        Ok(())
    }

    pub fn release(&mut self, kind: Kind) {
        if let Some(latest) = self.held.iter().rposition(|held| held.0 == kind) {
            self.host_bytes.fetch_sub(on_host(kind, self.held.remove(latest).1), Ordering::Relaxed);
        }
    }
}

fn on_host(kind: Kind, bytes: u64) -> u64 {
    if matches!(kind, Kind::Managed | Kind::Pinned) { bytes } else { 0 }
}

const MAX_FINDINGS: usize = 500;
const MAX_FRAMES: usize = 32;
const MAX_RELATED: usize = 16;
const MAX_TRAFFIC_ROWS: usize = 4000;
const MAX_CALLS: usize = 1000;
const MAX_NOTES: usize = 100;
/// Of variables, of allocations, and of each one's values.
const MAX_PICTURED: usize = 64;
const MAX_CHARS: usize = 4000;
const MAX_NAME_CHARS: usize = 1000;

pub struct Validator {
    line_counts: Vec<usize>,
    with_state: bool,
}

impl Validator {
    pub fn new(files: &[SourceFile], with_state: bool) -> Self {
        Self { line_counts: files.iter().map(|file| document::lines(&file.text).count()).collect(), with_state }
    }

    /// Refuses what no program can cause honestly.
    pub fn check(&self, report: &Checked) -> std::result::Result<(), String> {
        let findings = report.findings.iter().flat_map(|it| it.line.iter().chain(it.related.iter().map(|it| &it.0)));
        let calls = report.calls.iter().flat_map(|call| &call.line);
        let traffic = report.traffic.iter().filter_map(|row| Line::of(Site(row.line as usize)));
        let mut lines = findings.chain(calls).copied().chain(traffic);
        if let Some(line) = lines.find(|line| line.file >= self.line_counts.len()) {
            return Err(format!("it names file {}, and the program has {}", line.file, self.line_counts.len()));
        }
        let is_known =
            |space: &str, access: &str| matches!((space, access), ("global" | "shared", "load" | "store" | "atomic"));
        if !report.traffic.iter().all(|row| is_known(&row.space, &row.access)) {
            return Err("its traffic has an unknown space or access".into());
        }
        Ok(())
    }

    /// Cuts what is only too long, and drops the lines that a file does not have, which `#line` can make.
    pub fn trim(&self, report: &mut Checked) {
        let exists = |line: &Line| {
            self.line_counts.get(line.file).is_some_and(|&count| (1..=count).contains(&(line.number as usize)))
        };
        let Checked { findings, traffic, calls, notes, .. } = report;
        notes.truncate(MAX_NOTES);
        notes.iter_mut().for_each(|note| shorten(note, MAX_CHARS));
        notes.extend(keep_first(findings, MAX_FINDINGS, "findings"));
        notes.extend(keep_first(traffic, MAX_TRAFFIC_ROWS, "rows of traffic"));
        calls.truncate(MAX_CALLS);
        for finding in findings {
            finding.line = finding.line.filter(exists);
            finding.related.retain(|(line, _)| exists(line));
            finding.related.truncate(MAX_RELATED);
            finding.repeated_at.retain(exists);
            finding.repeated_at.truncate(MAX_FINDINGS);
            finding.stack.retain(|frame| exists(&frame.line));
            finding.stack.truncate(MAX_FRAMES);
            finding.stack.iter_mut().for_each(|frame| shorten(&mut frame.function, MAX_NAME_CHARS));
            let is_real = |side: &Side| Line::of(Site(side.line as usize)).is_none_or(|line| exists(&line));
            finding.race.take_if(|race| !race.sides.iter().all(is_real));
            let labels = finding.related.iter_mut().map(|(_, label)| label);
            let labels = labels.chain(finding.race.iter_mut().map(|race| &mut race.place));
            labels.chain([&mut finding.message, &mut finding.fix]).for_each(|text| shorten(text, MAX_CHARS));
        }
        traffic.retain(|row| Line::of(Site(row.line as usize)).is_some_and(|line| exists(&line)));
        for row in traffic {
            row.worst.take_if(|_| !self.with_state);
            shorten(&mut row.kernel, MAX_NAME_CHARS);
            row.advice.iter_mut().for_each(|advice| shorten(advice, MAX_CHARS));
        }
        for call in calls {
            call.line = call.line.filter(exists);
            [&mut call.name, &mut call.status].into_iter().for_each(|name| shorten(name, MAX_NAME_CHARS));
            call.state = call.state.take().filter(|_| self.with_state);
            call.state.iter_mut().for_each(trim_state);
        }
    }
}

fn trim_state(MemoryState { variables, allocations }: &mut MemoryState) {
    variables.truncate(MAX_PICTURED);
    variables.iter_mut().for_each(|(name, _)| shorten(name, MAX_NAME_CHARS));
    allocations.truncate(MAX_PICTURED);
    for allocation in allocations {
        shorten(&mut allocation.name, MAX_NAME_CHARS);
        allocation.values.truncate(MAX_PICTURED);
        for value in &mut allocation.values {
            let earlier = value.until_then.iter_mut().flat_map(|(text, _)| text);
            earlier.chain(&mut value.text).for_each(|text| shorten(text, MAX_NAME_CHARS));
        }
    }
}

/// Gives a note if any are left out.
fn keep_first<T>(items: &mut Vec<T>, most: usize, what: &str) -> Option<String> {
    let count = items.len();
    items.truncate(most);
    (count > most).then(|| format!("Only the first {most} of {count} {what} are given."))
}

fn shorten(text: &mut String, most_chars: usize) {
    if text.len() > most_chars {
        *text = cut_short(text, most_chars);
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::engine::Budget;

    const GIB: u64 = 1 << 30;

    fn grants() -> Grants {
        let overall = [Pool::Total, Pool::Device, Pool::Managed].map(|pool| (pool, 100 * GIB)).into();
        let budget = Budget { overall, per_owner: vec![(Pool::Device, 8 * GIB)], ..Budget::default() };
        let device = Arc::new(crate::backend::cpu::describe());
        Grants::new(Ledger::new(&budget, &device), device, Owner(0))
    }

    #[test]
    fn a_program_is_held_to_its_callers_budget() {
        let mut grants = grants();
        let ledger = grants.ledger.clone();
        assert!(grants.reserve(Kind::Device, 6 * GIB, None));
        assert!(!grants.reserve(Kind::Device, 6 * GIB, None));
        assert!(!grants.reserve(Kind::Device, u64::MAX, None));
        assert!(grants.refusal.as_ref().unwrap().contains("--max-device-memory-per-token"));
        grants.release(Kind::Device);
        grants.release(Kind::Device);
        assert!(grants.reserve(Kind::Device, 7 * GIB, None));
        assert_eq!(ledger.gauge(Pool::Total).used(), 7 * GIB);
        drop(grants);
        assert_eq!(ledger.gauge(Pool::Total).used(), 0);
    }

    #[test]
    fn managed_memory_counts_in_full_against_what_is_free() {
        let (mut grants, free) = (grants(), Some(10 * GIB));
        assert!(grants.needs_free_bytes(Kind::Managed) && !grants.needs_free_bytes(Kind::Device));
        assert!(grants.reserve(Kind::Managed, 6 * GIB, free));
        assert!(grants.needs_free_bytes(Kind::Device));
        assert!(!grants.reserve(Kind::Managed, 4 * GIB, free));
        assert!(!grants.reserve(Kind::Device, 4 * GIB, free));
        assert!(grants.reserve(Kind::Managed, 3 * GIB, free));
        assert_eq!(grants.ledger.gauge(Pool::Managed).used(), 9 * GIB);
    }
}
