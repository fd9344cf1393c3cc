//! `gpumem experiments`: the catalogue.

use serde::Deserialize;

use super::target::Target;
use super::terminal::{Exit, Page, print_json};
use super::{Failure, client};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct List {
    experiments: Vec<Summary>,
}

#[derive(Deserialize)]
struct Summary {
    name: String,
    title: String,
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    let reply = options.target.connect()?.client.get("/experiments")?;
    let List { experiments } = client::parse(&reply)?;
    if options.json {
        print_json(&reply)?;
    } else {
        let mut rows = vec![vec!["name".into(), "title".into()]];
        rows.extend(experiments.into_iter().map(|Summary { name, title }| vec![name, title]));
        let mut page = Page::default();
        page.table(&rows);
        page.line("\nRun one with `gpumem run NAME`.").print()?;
    }
    Ok(Exit::Fine)
}
