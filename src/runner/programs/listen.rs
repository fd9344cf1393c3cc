//! Hears what a runner says while a user's program is in it.

use std::io::ErrorKind;
use std::sync::Arc;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::control::{Control, Stage};
use super::grants::Grants;
use super::validate::Validator;
use crate::backend::Kind;
use crate::document::cut_short;
use crate::program::Checked;
use crate::runner::protocol::{FromProgram, Granted};
use crate::runner::{Error, Result, frame};
use crate::worker::Worker;

const MOST_QUOTED_CHARS: usize = 400;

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
                    return Err(Error::InvalidReport(cut_short(&error.to_string(), MOST_QUOTED_CHARS)));
                }
                Err(_) => return Ok(()),
            };
            match (self, message) {
                (_, FromProgram::NotLoaded(why)) => {
                    let why = cut_short(&why, MOST_QUOTED_CHARS);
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
                    progress.kernel = progress.kernel.map(|name| cut_short(&name, MOST_QUOTED_CHARS));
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
