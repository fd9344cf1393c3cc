//! The flags that silence findings, which `run` and `exec` share, and the file of known findings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::remark::Remark;
use crate::document;
use crate::explain::FindingKind;
use crate::program::{Known, Silence};
use crate::ptx::without_dots;

const HEADING: &str = "Silencing findings";
const FORMAT: u32 = 1;

#[derive(clap::Args)]
#[group(skip)]
pub struct Silencing {
    /// Silence every finding of this kind, as a comment `// gpumem: ignore KIND` does on one line; may be repeated
    #[arg(long, value_name = "KIND", value_parser = parse_kind, value_delimiter = ',', help_heading = HEADING)]
    ignore: Vec<FindingKind>,
    /// Silence the findings that --write-baseline recorded in this file, even if their lines have moved
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    baseline: Option<PathBuf>,
    /// Record the findings in this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline", help_heading = HEADING)]
    write_baseline: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Baseline {
    format: u32,
    findings: BTreeSet<Entry>,
}

/// It has no line number, so that the file changes only when the findings do.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    /// From the baseline's own folder. Empty for a finding with no line.
    file: String,
    /// These two are for whoever reads the file.
    #[serde(default)]
    function: String,
    #[serde(default)]
    kind: String,
    fingerprint: String,
}

fn parse_kind(name: &str) -> Result<FindingKind, String> {
    let kind: Result<_, serde::de::value::Error> = FindingKind::deserialize(name.into_deserializer());
    kind.map_err(|_| format!("there is no such kind of finding; they are {}", FindingKind::VARIANTS.join(", ")))
}

impl Silencing {
    /// Its files are named by their whole paths, as `whole_path` gives them.
    pub fn read(&self) -> Result<Silence, String> {
        let mut silence = Silence { kinds: self.ignore.clone(), ..Silence::default() };
        let Some(path) = &self.baseline else { return Ok(silence) };
        let cannot_read =
            |why: &dyn std::fmt::Display| format!("the baseline {} cannot be read: {why}", path.display());
        let bytes = std::fs::read(path).map_err(|error| cannot_read(&error))?;
        let text = document::decode_source(&bytes).map_err(|error| cannot_read(&error))?;
        let Baseline { format, findings } = serde_json::from_str(&text).map_err(|error| cannot_read(&error))?;
        if format != FORMAT {
            return Err(cannot_read(&format!("it has format {format}, and this gpumem knows {FORMAT}")));
        }
        silence.baseline.extend(findings.into_iter().map(|Entry { file, fingerprint, .. }| {
            let file = if file.is_empty() { file } else { whole_path(&folder_of(path).join(file)) };
            Known { file, fingerprint }
        }));
        Ok(silence)
    }

    /// Does nothing unless that was asked for. Remarks that are no findings are passed over.
    pub fn write<'a>(&self, remarks: impl Iterator<Item = &'a Remark>) -> Result<(), String> {
        let Some(path) = &self.write_baseline else { return Ok(()) };
        let entries = |remark: &Remark| {
            let file = remark.locations.first().filter(|it| it.line.is_some()).map(|it| whole_path(it.file.as_ref()));
            let file = file.and_then(|file| pathdiff::diff_paths(file, folder_of(path))).unwrap_or_default();
            let function = remark.stack.first().map(|frame| frame.function.clone()).unwrap_or_default();
            let (file, kind) = (file.to_string_lossy().into_owned(), &remark.kind);
            let entry = |fingerprint: &String| Entry {
                file: file.clone(),
                function: function.clone(),
                kind: kind.clone(),
                fingerprint: fingerprint.clone(),
            };
            Vec::from_iter(remark.fingerprint.iter().chain(&remark.fingerprints_of_repeats).map(entry))
        };
        let baseline = Baseline { format: FORMAT, findings: remarks.flat_map(entries).collect() };
        let text = serde_json::to_string_pretty(&baseline).map_err(|error| error.to_string())? + "\n";
        std::fs::write(path, text)
            .map_err(|error| format!("the baseline {} cannot be written: {error}", path.display()))
    }

    /// The first of these flags that was given.
    pub fn flag(&self) -> Option<&'static str> {
        let given = [!self.ignore.is_empty(), self.baseline.is_some(), self.write_baseline.is_some()];
        ["--ignore", "--baseline", "--write-baseline"].into_iter().zip(given).find_map(|(flag, it)| it.then_some(flag))
    }
}

/// With no link in it, if it exists.
pub fn whole_path(path: &Path) -> String {
    let whole = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into());
    without_dots(&whole.to_string_lossy())
}

fn folder_of(baseline: &Path) -> PathBuf {
    whole_path(&Path::new(".").join(baseline).with_file_name("")).into()
}
