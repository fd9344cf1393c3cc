//! The experiments in `experiments/`, embedded in the binary. They are data: no result is stored with them.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::syntax::Scenario;
use crate::document::{unknown_name, yaml_to_json};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/experiments");

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Experiment {
    #[serde(default)]
    #[schema(required)]
    pub name: String,
    pub title: String,
    /// As a learner would ask it.
    pub question: String,
    pub explanation: String,
    #[schema(value_type = Scenario)]
    pub broken: Box<RawValue>,
    #[schema(value_type = Scenario)]
    pub fixed: Box<RawValue>,
}

/// In the order of the files, which are named `NN-name.yaml`.
pub fn experiments() -> &'static [Experiment] {
    static ALL: LazyLock<Vec<Experiment>> = LazyLock::new(|| {
        let mut files: Vec<_> = FILES.files().collect();
        files.sort_by_key(|file| file.path());
        let read = |file: &&include_dir::File| {
            let path = file.path().display().to_string();
            parse(&path, file.contents_utf8().unwrap_or_default())
                .unwrap_or_else(|error| panic!("experiments/{path}: {error}"))
        };
        files.iter().map(read).collect()
    });
    &ALL
}

pub fn find(name: &str) -> Result<&'static Experiment, String> {
    let names: Vec<&str> = experiments().iter().map(|experiment| experiment.name.as_str()).collect();
    experiments()
        .iter()
        .find(|experiment| experiment.name == name)
        .ok_or_else(|| unknown_name("experiment", name, &names))
}

fn parse(path: &str, yaml: &str) -> Result<Experiment, Box<dyn std::error::Error>> {
    let (_, name) =
        path.strip_suffix(".yaml").and_then(|stem| stem.split_once('-')).ok_or("it is not named NN-name.yaml")?;
    let json = yaml_to_json(yaml)?.replace('\n', "");
    Ok(Experiment { name: name.to_owned(), ..serde_json::from_str(&json)? })
}
